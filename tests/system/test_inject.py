"""vigil attach --heap --inject."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from pprof_file import Profile
from support import MIB, NO_GRAPHS, NOBODY, VIGIL, build, finish, fresh, run, start, wait_until

# `make soak-inject` raises it.
TIMES = int(os.environ.get("VIGIL_INJECTIONS", 4))
HAS_AVX = "avx" in Path("/proc/cpuinfo").read_text().split()


def attach(pid, *options, under=()):
    folder = fresh()
    words = [*under, VIGIL, "attach", pid, "--heap", "--inject", "-q", "-o", folder, *options]
    return start(*words, env=NO_GRAPHS), folder


def injected(pid, seconds=0.05, **how):
    vigil, folder = attach(pid, "-d", seconds, **how)
    finish(vigil)
    return Profile(folder / "mem.pprof")


@contextlib.contextmanager
def running(program, *words, under=()):
    target = start(*under, "nice", program, *words, stdin=subprocess.PIPE)
    try:
        assert target.stdout.readline() == "ready\n"
        yield target
    finally:
        assert finish(target).out == "ok\n"


def busy(*words, flags=(), **how):
    return running(build("busy_allocator", *["-mavx"] * HAS_AVX, *flags), *words, **how)


def allocated(profile):
    return profile.total("allocate_busily", kind="alloc_space")


def test_a_busy_allocator_is_recorded_again_and_again():
    with busy(under=NOBODY) as target:
        profiles = (injected(target.pid, 0.1, under=NOBODY) for _ in range(TIMES))
        sizes = [(allocated(profile), profile.total()) for profile in profiles]
    assert sum(size for size, _ in sizes) > MIB and max(live for _, live in sizes) < 16 * MIB


def test_the_process_outlives_a_vigil_that_is_killed_at_any_moment():
    with busy() as target:
        for turn in range(max(TIMES // 4, 6)):
            vigil, _ = attach(target.pid)
            time.sleep(0.005 + 0.004 * (turn % 12))
            vigil.kill()
            finish(vigil, -signal.SIGKILL)
        assert allocated(injected(target.pid, 0.5)) > 0


@pytest.mark.parametrize(
    ("words", "flags", "reason"),
    [
        (["confined"], [], "seccomp filter"),
        ([], ["-static"], "not linked dynamically"),
        ([], ["-l:libjemalloc_pic.a", "-lm"], "allocator is part of its executable"),
    ],
)
def test_a_process_that_is_unfit_is_refused_and_untouched(words, flags, reason):
    with busy(*words, flags=tuple(flags)) as target:
        assert reason in finish(attach(target.pid)[0], 125).err
        assert "libvigil" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_redis_under_load():
    socket = fresh()
    server = start("redis-server", "--port", 0, "--unixsocket", socket, "--save", "")
    load = None
    try:
        wait_until(socket.exists)
        load = start("redis-benchmark", "-s", socket, "-l", "-q", "-r", 100000, "-t", "set")
        wait_until(lambda: int(run("redis-cli", "-s", socket, "dbsize").out) > 0)
        profiles = [injected(server.pid, 0.3) for _ in range(max(TIMES // 20, 2))]
        assert sum(each.total("readQueryFromClient", kind="alloc_space") for each in profiles) > 0
        assert run("redis-cli", "-s", socket, "ping").out == "PONG\n" and load.poll() is None
    finally:
        for process in filter(None, (load, server)):
            process.kill()
            finish(process, None)
