"""vigil attach with more threads than there are descriptors."""

import subprocess
import time

import pytest
from support import (
    MS,
    NO_GRAPHS,
    NOBODY,
    VIGIL,
    Result,
    build,
    finish,
    fresh,
    near,
    perf_works,
    start,
)


def test_perf_samples_the_threads_that_run():
    if not perf_works("unprivileged"):
        pytest.skip("this host refuses perf events")
    target = start(*NOBODY, build("sleepers"), 1000, stdin=subprocess.PIPE)
    try:
        pid, folder = int(target.stdout.readline()), fresh()
        limited = ["prlimit", "--nofile=256:256", *NOBODY]
        vigil = start(
            *limited, VIGIL, "attach", pid, "--engine", "perf", "-o", folder, env=NO_GRAPHS
        )
        assert any("recording process" in line for line in iter(vigil.stderr.readline, ""))
        time.sleep(2.5)  # after which a sleeper's turn comes only every 300 ms
    finally:
        finish(target, feed="\n")
    result = Result(0, "", finish(vigil).err, folder, has_graphs=False)
    cpu = result.profile()
    assert min(cpu.total(name) for name in ("woken", "newborn", "in_child")) > 150 * MS
    assert cpu.total("[truncated]") == 0 and cpu.total() == near(900 * MS, 0.1)
