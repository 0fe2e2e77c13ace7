"""Boots one of Debian's kernels under qemu, and runs commands in it.

The guest has no network. It sees a folder of this machine as its root, read-only, and the tests'
scratch folder at the same path as here. Commands travel through files in that folder.
"""

import contextlib
import itertools
import shlex
import shutil
import subprocess
import time

from support import BUILD, ROOT, SCRATCH, Result, fresh, run

MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
MACHINES = {
    "amd64": (["qemu-system-x86_64", "-M", "q35", "-cpu", "Nehalem"], "ttyS0"),
    "arm64": (
        ["qemu-system-aarch64", "-M", "virt,gic-version=3", "-cpu", "max,pauth-impdef=on"],
        "ttyAMA0",
    ),
}
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose root /root
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup /root/sys/fs/cgroup
mount -t devtmpfs dev /root/dev
mkdir /root/dev/pts /root/dev/shm
mount -t devpts pts /root/dev/pts
ln -s /proc/self/fd /root/dev/fd
for place in tmp run dev/shm; do mount -t tmpfs tmpfs /root/$place; done
mkdir -p /root{scratch} /root/tmp/busybox
mount -t 9p -o $options,cache=mmap scratch /root{scratch}
cp -a /bin/* /root/tmp/busybox
ip link set lo up
exec switch_root /root /tmp/busybox/busybox sh {mail}/serve
"""
SERVE = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp DEBUGINFOD_URLS=
cd /tmp
n=0
while :; do
  until [ -e {mail}/$n ]; do /tmp/busybox/busybox sleep 0.2; done
  /bin/sh {mail}/$n >/run/out 2>/run/err </dev/null
  echo $? >{mail}/$n.part
  cat /run/out >{mail}/$n.out
  cat /run/err >{mail}/$n.err
  mv {mail}/$n.part {mail}/$n.status
  n=$((n + 1))
done
"""


def initial_disk(kernel, mail):
    """Busybox, and the modules that reach the shared folders."""
    (tree := fresh()).mkdir()
    for folder in ("bin", "modules", "root"):
        (tree / folder).mkdir()
    shutil.copy(kernel / "bin/busybox", tree / "bin")
    needed = "".join(
        run("/sbin/modprobe", "-d", kernel, "-S", each.name, "--show-depends", "-a", *MODULES).out
        for each in kernel.glob("lib/modules/*")
    )
    paths = [line.split()[1] for line in needed.splitlines() if line.startswith("insmod")]
    for order, path in enumerate(dict.fromkeys(paths)):
        shutil.copy(path, tree / f"modules/{order:02}.ko")
    (tree / "init").write_text(INIT.format(scratch=SCRATCH, mail=mail))
    (tree / "init").chmod(0o755)
    run("sh", "-c", f"find . | cpio -o -H newc -R 0:0 >{(disk := fresh())}", cwd=tree)
    return disk


class Guest:
    def __init__(self, machine, mail):
        self.machine, self.mail, self.serial = machine, mail, itertools.count()

    def shell(self, script, status=0, time_limit=300):
        """Runs a script as root, in the guest's own /tmp. `status` None accepts any."""
        letter = self.mail / str(next(self.serial))
        letter.with_suffix(".new").write_text(script)
        letter.with_suffix(".new").rename(letter)
        deadline = time.monotonic() + time_limit
        while not letter.with_suffix(".status").exists():
            is_well = self.machine.poll() is None and time.monotonic() < deadline
            assert is_well, f"{script}\n{(self.mail / 'console').read_text()[-4000:]}"
            time.sleep(0.1)
        code, out, err = (
            letter.with_suffix(suffix).read_text(errors="replace")
            for suffix in (".status", ".out", ".err")
        )
        assert status in (None, int(code)), f"status {code}\n{script}\n{out}\n{err}"
        return Result(int(code), out, err)

    def run(self, *command, **how):
        return self.shell(shlex.join(map(str, command)), **how)


@contextlib.contextmanager
def booted(suite, architecture="amd64", cpus=1, megabytes=2048, root="/", shift=2):
    """`root` needs a shell and coreutils for the architecture. With one CPU the guest's clocks
    count instructions, so a busy host makes it miss no tick; with more, that would not boot. Each
    takes 2**`shift` nanoseconds. A `suite` that is no release of Debian must have been built."""
    kernel = BUILD / f"kernels/{suite}-{architecture}"
    subprocess.run([ROOT / "scripts/fetch-kernel", suite, architecture, kernel], check=True)
    (mail := fresh()).mkdir()
    (mail / "serve").write_text(SERVE.format(mail=mail))
    qemu, console = MACHINES[architecture]
    share = "local,security_model=none,multidevs=remap,path={},mount_tag={}"
    words = [
        *(
            *qemu,
            "-accel",
            "tcg,thread=single",
            *(["-icount", f"shift={shift}"] if cpus == 1 else []),
        ),
        *("-smp", str(cpus), "-m", str(megabytes), "-nodefaults", "-nic", "none", "-no-reboot"),
        *("-display", "none", "-serial", f"file:{mail}/console"),
        *("-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", initial_disk(kernel, mail)),
        *("-append", f"console={console} quiet panic=-1 mitigations=off cryptomgr.notests"),
        *("-virtfs", share.format(root, "root") + ",readonly=on"),
        *("-virtfs", share.format(SCRATCH, "scratch")),
    ]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as machine:
        try:
            yield Guest(machine, mail)
        finally:
            machine.kill()
