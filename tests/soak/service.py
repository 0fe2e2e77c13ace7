"""service.py [MINUTES]: redis-server under --keep, with bursts of load and a fork every second. It
fails unless the recorder's memory and the recording stay flat, and the reports can be made."""

import contextlib
import re
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from pprof_file import Profile  # noqa: E402
from support import SCRATCH, VIGIL, finish, fresh, run, start, wait_until  # noqa: E402

PARTS, MOST_GROWTH = 6, 1.25


def memory_of(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def size_of(folder):
    size = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def load(socket, seconds, vigil, folder):
    """The highest memory and recording size over so many seconds."""
    end, memory, size = time.monotonic() + seconds, 0, 0
    while time.monotonic() < end:
        run(
            "redis-benchmark",
            "-s",
            socket,
            "-q",
            "-n",
            5000,
            "-r",
            10000,
            "-t",
            "set,get,lpush,lpop",
        )
        run("redis-cli", "-s", socket, "bgsave")
        time.sleep(0.8)
        memory, size = max(memory, memory_of(vigil.pid)), max(size, size_of(folder / "recording"))
    return memory, size


def main(minutes="30"):
    seconds, folder, socket = float(minutes) * 60, fresh(), fresh()
    server = ["redis-server", "--port", 0, "--unixsocket", socket, "--logfile", "/dev/null"]
    vigil = start(VIGIL, "run", "-q", "-o", folder, "--keep", f"{seconds / 15:.0f}s", *server)
    try:
        wait_until(socket.exists)
        peaks = []
        for part in range(1, PARTS + 1):
            peaks.append(load(socket, seconds / PARTS, vigil, folder))
            memory, size = peaks[-1]
            print(
                f"service: by minute {part * seconds / 60 / PARTS:g}, the recorder had "
                f"{memory / 1e6:.1f} MB and the recording {size / 1e6:.2f} MB",
                flush=True,
            )
    finally:
        vigil.terminate()
    finish(vigil)
    assert Profile(folder / "cpu.pprof").total("processCommand")
    assert Profile(folder / "mem.pprof").total(kind="inuse_space")
    is_flat = all(
        last <= MOST_GROWTH * early for early, last in zip(peaks[1], peaks[-1], strict=True)
    )
    print(f"service: {'flat' if is_flat else 'GROWING'}")
    return not is_flat


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    finally:
        shutil.rmtree(SCRATCH)
