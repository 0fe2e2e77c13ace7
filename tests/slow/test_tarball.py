"""The tarball in roots that have only a libc, and the source with the oldest glibc."""

import functools
import json
import os
import shutil

import pytest
from pprof_file import Profile
from support import BUILD, MIB, MS, ROOT, build, fresh, near, run
from test_old_glibc import build_for, glibc


@functools.cache
def tarball():
    run(ROOT / "scripts/package", out := fresh(), env={"VIGIL_BUILD": str(BUILD)})
    return next(out.glob("*.tar.gz"))


def furnish(root, libc):
    """Nothing but a libc, a program and the tarball."""
    for folder in ("proc", "dev", "tmp", "lib", "my tools"):
        (root / folder).mkdir(parents=True)
    run("tar", "-xf", tarball(), "-C", root / "my tools", "--strip-components=1")
    if libc == "musl":
        shutil.copy("/lib/ld-musl-x86_64.so.1", root / "lib")
        for name in ("mixed", "memory"):
            shutil.copy(build(name, compiler="musl-gcc"), root)
    else:
        run("cp", "-a", f"{glibc(libc)}/lib64/.", root / "lib64")
        place = ["--set-interpreter", "/lib64/ld-linux-x86-64.so.2", "--set-rpath", "/lib64"]
        for name in ("mixed", "memory"):
            run("patchelf", *place, shutil.copy(build_for(glibc(libc), name), root))


def run_in(root, *command, **how):
    script = 'mount --rbind /proc $0/proc && mount --rbind /dev $0/dev && exec chroot $0 "$@"'
    return run("unshare", "-rm", "sh", "-c", script, root, *command, **how)


def assert_all_profiles(folder):
    assert Profile(folder / "cpu.pprof").total("on_cpu", "main") == near(400 * MS, 0.1)
    assert Profile(folder / "wall.pprof").total("in_sleep", "main") == near(600 * MS, 0.1)
    assert json.loads((folder / "summary.json").read_text())["engine"] == "timer"
    assert (folder / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("libc", ["2.28", "musl"])
def test_the_tarball_needs_nothing(libc):
    furnish(root := fresh(), libc)
    vigil = "/my tools/bin/vigil"
    run_in(root, vigil, "run", "-o", "/tmp/out", "--cpu", "--wall", "/mixed")
    assert_all_profiles(root / "tmp/out")
    run_in(root, vigil, "run", "-o", "/tmp/heap", "--heap", "/memory")
    assert Profile(root / "tmp/heap/mem.pprof").total("keep_large") == near(64 * MIB, 0.25)
    assert "timer" in run_in(root, vigil, "doctor").out
    # The drop-in starts a recorder by itself, and binds all that it imports at once.
    if libc != "musl":
        os.rename(root / "my tools", root / "tools")
        settings = {"LD_PRELOAD": "/tools/lib/libvigil-gperftools.so", "CPUPROFILE": "/tmp/cpu"}
        run_in(root, "/mixed", env=settings)
        assert Profile(root / "tmp/cpu").total("on_cpu") == near(400 * MS, 0.1)


def test_the_source_builds_with_glibc_2_28():
    """The other libraries are this system's, so the result runs on this system's glibc."""
    system, folder = glibc("2.28"), BUILD / "with-glibc-2.28"
    own = run("cc", "-print-file-name=include").out.strip()
    headers = f"-nostdinc -isystem {own} -isystem {system}/usr/include -idirafter /usr/include"
    flags = f"-O0 -g0 --sysroot={system} {headers} -idirafter /usr/include/x86_64-linux-gnu"
    links = f"-B{system}/usr/lib64 -L{system}/lib64 -L{system}/usr/lib64"
    settings = [
        *("-DVIGIL_WERROR=ON", "-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_C_FLAGS={flags}"),
        f"-DCMAKE_EXE_LINKER_FLAGS={links} -Wl,--allow-shlib-undefined",
        *(f"-DCMAKE_{kind}_LINKER_FLAGS={links}" for kind in ("SHARED", "MODULE")),
    ]
    run("cmake", "-S", ROOT, "-B", folder, *settings, "-DNVCC=")
    run("cmake", "--build", folder, "-j", os.cpu_count())
    options = ["-o", out := fresh(), "--cpu", "--wall"]
    run(folder / "bin/vigil", "run", *options, build("mixed"))
    assert_all_profiles(out)
