"""An interval is pushed only once all that belongs in it is there. Against a mock on loopback."""

import socket
import subprocess
import time

from pyroscope_mock import Pyroscope
from support import (
    MS,
    NO_GRAPHS,
    VIGIL,
    build_go,
    finish,
    fresh,
    near,
    record,
    start,
    wait_until,
)


def test_wall_time_alone_waits_for_names_too():
    with Pyroscope() as mock, socket.create_server(("127.0.0.1", 0)) as silent:
        debuginfod = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"DEBUGINFOD_URLS": debuginfod, "DEBUGINFOD_CACHE_PATH": str(fresh()), **NO_GRAPHS}
        options = ["--wall", "--push", mock.url, "--push-every", 1, "-o", fresh()]
        began = time.monotonic()
        vigil = start(
            VIGIL, "run", *options, "cat", env={**env, "no_proxy": "*"}, stdin=subprocess.PIPE
        )
        wait_until(lambda: mock.pushes)
        waited = time.monotonic() - began
        silent.close()
        finish(vigil)
    assert waited >= 1.5  # the interval, and all the patience there is
    assert mock.profiles("wall")[0].total() > 0


def test_each_interval_of_a_go_program_has_its_goroutines_time():
    with Pyroscope() as mock:
        result = record(build_go("parked.go"), options=f"--push {mock.url} --push-every 1")
    walls = mock.profiles("wall")
    whole = result.profile("wall.pprof").total("main.parked")
    assert sum(wall.total("main.parked") for wall in walls) == near(whole, 0.01)
    assert whole > 2000 * 1000 * MS and walls[0].total("main.parked") > 0
    assert all(wall.total("main.parked") <= 2000 * wall.duration * 1.01 for wall in walls)
    assert sum(heap.total(kind="alloc_space") for heap in mock.profiles("inuse_space")) > 0
