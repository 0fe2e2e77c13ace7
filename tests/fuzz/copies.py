"""Seeds that are copied from the memory of real processes, in the form that memory.h describes."""

import contextlib
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from support import SCRATCH, WORKLOADS, build, build_go, finish, start, wait_until

NO_SUCH_PID = 1 << 23


def calls_of(pid):
    """For each thread by its id, the numbers in /proc of the call that it is blocked in."""
    texts = {
        int(task.name): (task / "syscall").read_text()
        for task in Path(f"/proc/{pid}/task").iterdir()
    }
    if all(text[0] != "r" for text in texts.values()):
        return {tid: [int(word, 0) for word in text.split()] for tid, text in texts.items()}
    return None


@contextlib.contextmanager
def at_rest(*command):
    """Gives the pid, the numbers that it printed, and its threads' calls."""
    child, calls = start(*command, stdin=subprocess.PIPE), {}
    try:
        words = child.stdout.readline().split()
        wait_until(lambda: calls.update(calls_of(child.pid) or {}) or calls)
        yield child.pid, words, calls
    finally:
        finish(child)


def copy(target, pid, *facts):
    env = {"FUZZ_COPY": " ".join(map(str, [pid, *facts]))}
    made = subprocess.run([target], env=env, cwd=SCRATCH, capture_output=True, check=False)
    assert made.returncode == 0, made.stderr.decode()
    return made.stdout


def python_frames(target):
    """With every version that `make test-python-releases` has left here."""
    seeds = []
    for python in [sys.executable, *Path(tempfile.gettempdir()).glob("vigil-pythons/*/bin/python")]:
        with at_rest(python, WORKLOADS / "python/at_rest.py") as (pid, words, _):
            seeds.append(copy(target, pid, *words, 0, 1))
    return seeds


def glibc_heaps(target):
    with at_rest(build("at_rest")) as (pid, _, calls):
        return [copy(target, pid, calls[pid][7], 0, 0, 1)]


def blocked_threads(target):
    """The target's threads have other ids, which locks and joins must name."""
    with at_rest(build("at_rest")) as (pid, _, calls):
        name = struct.unpack("<2Q", b"a) R (1 2".ljust(16, b"\0"))
        seeds = [copy(target, pid, *call, *name) for call in calls.values()]
    for number, tid in enumerate(sorted(calls), 1):
        for flag in (0, 1 << 31):
            old, new = (struct.pack("<I", each | flag) for each in (tid, NO_SUCH_PID + number))
            seeds = [seed.replace(old, new) for seed in seeds]
    return seeds


def plant_go_program(target):
    program = build_go("at_rest.go", flags=("-ldflags=-s -w",))
    return shutil.copy(program, target.with_name("go-program"))


def go_memory(target):
    with at_rest(plant_go_program(target)) as (pid, _, _):
        return [copy(target, pid, pid)]


def go_changes(target):
    plant_go_program(target)
    return [
        struct.pack("<BHHQ", release, place, beyond, 1 << place % 64)
        for release, beyond in ((0, 0), (0, 0x8020), (18, 16))
        for place in range(0, 400, 7)
    ]
