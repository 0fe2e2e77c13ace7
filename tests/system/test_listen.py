"""--listen, on loopback only."""

import base64
import contextlib
import gzip
import http.client
import os
import re
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pprof_file import Profile
from support import MIB, MS, SCRATCH, VIGIL, build, build_go, finish, fresh, run, start, wait_until

SECOND = 1000 * MS


class Served:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def get(self, path, method="GET", body=None, **headers):
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with contextlib.closing(link):
            link.request(method, path if path[0] == "/" else f"/debug/pprof/{path}", body, headers)
            reply = link.getresponse()
            reply.body = reply.read()
        return reply

    def profile(self, path, **headers):
        reply = self.get(path, **headers)
        assert reply.status == 200, reply.body
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert reply.headers["Content-Encoding"] is None
        (saved := fresh()).write_bytes(reply.body)
        return Profile(saved)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)


@contextlib.contextmanager
def serving(*command, **how):
    process = start(*command, **how)
    try:
        while not (
            found := re.search(r"http://127.0.0.1:(\d+)/", line := process.stderr.readline())
        ):
            assert line, "it never listened"
        yield Served(process, int(found[1]))
    finally:
        process.terminate()
        finish(process, None)


def serve(*command, options="", **how):
    words = ["run", "-o", fresh(), "--listen", "0", *options.split(), "--", *command]
    return serving(VIGIL, *words, **how)


@pytest.fixture(scope="module")
def service():
    with serve(build("service"), 600, "fork", options="--keep 1s --heap-rate 4096") as served:
        wait_until(lambda: served.profile("heap").total("leak"))
        yield served


def test_clients_at_once_each_get_their_own_seconds(service):
    paths = ["profile?seconds=1", "profile?seconds=3", "wall?seconds=2", "/debug/fgprof?seconds=1"]
    with ThreadPoolExecutor() as pool:
        short, longer, wall, fgprof = pool.map(service.profile, paths)
    assert (short.duration, longer.duration) == (SECOND, 3 * SECOND)
    assert short.types == ["samples", "cpu"]
    assert 0 < short.total("serve") < longer.total("serve", phase="steady") < 1.3 * SECOND
    assert wall.total("main", process="service") == pytest.approx(2 * SECOND, rel=0.15)
    assert fgprof.types == ["samples", "wall"]


def test_goroutines_are_counted_and_their_blocking_adds_up():
    with serve(build_go("waits.go"), "crowd", "300", "10m") as served:
        wait_until(lambda: served.profile("goroutine").total("main.parked") in range(299, 302))
        assert served.profile("goroutine").types == ["goroutine"]
        before = served.profile("block")
        second = served.profile("block?seconds=1")
        after = served.profile("block")
    assert after.types == ["contentions", "delay"] and not after.matching("time.Sleep")
    assert second.total("main.parked") == pytest.approx(300 * SECOND, rel=0.05)
    assert after.total("main.parked") > before.total("main.parked") + 500 * SECOND


def by_key(profile):
    return {(*s.frames, *sorted(s.labels.items())): s.values[1] for s in profile.samples}


def test_allocations_stay_cumulative_while_segments_are_dropped(service):
    before = service.profile("allocs")
    time.sleep(2.5)
    after = service.profile("allocs")
    later = by_key(after)
    assert all(later[key] >= value for key, value in by_key(before).items())
    assert after.duration == 0
    rounds = after.total("leak") // MIB
    assert rounds > before.total("leak") // MIB
    assert after.total("cache", phase="warm up") == 32 * MIB
    for function in ("scratch", "in_child", "in_thread"):
        assert after.total(function, kind="alloc_space") / MIB == pytest.approx(rounds, abs=1)
        assert after.total(function) <= MIB


def test_a_heap_with_seconds_is_a_change(service):
    change = service.profile("heap?seconds=1")
    assert change.duration >= SECOND
    assert not change.matching("cache")
    assert 0 < change.total("leak") <= change.duration / (50 * MS) * MIB + MIB


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("heap?seconds=soon", 400),
        ("heap?seconds=0", 400),
        ("heap?seconds=1&debug=1", 400),
        ("profile?seconds=99999", 400),
        ("block?seconds=0", 400),
        ("threadcreate", 404),
        ("gpu", 404),
        ("/elsewhere", 404),
    ],
)
def test_errors_are_text_that_pprof_shows(service, path, status):
    reply = service.get(path)
    assert (reply.status, reply.headers["X-Go-Pprof"]) == (status, "1")
    assert reply.headers["Content-Type"].startswith("text/plain")


def test_a_heap_profile_names_its_moment(service):
    assert re.search(rb"At [\d.]+ \w+ into the run", gzip.decompress(service.get("heap").body))


def test_the_other_pages(service):
    assert b'href="/debug/pprof/allocs"' in service.get("/debug/pprof/").body
    assert service.get("cmdline").body.split(b"\0")[1:] == [b"600", b"fork"]
    assert service.get("symbol", "POST", b"0x1+0x2").body.startswith(b"num_symbols:")
    assert service.get("heap?debug=1").body.startswith(b"heap profile:")
    assert service.get("heap", "DELETE").status == 405
    assert service.get("heap", Host="rebound.invalid").status == 403


@pytest.mark.parametrize(
    "request_",
    [
        b"\x00\xff nonsense\r\n\r\n",
        b"GET /debug/pprof/heap HTTP/9.9\r\n\r\n",
        b"GET /debug/pprof/heap HTTP/1.1\r\nX: " + b"x" * 100000 + b"\r\n\r\n",
        b"POST /debug/pprof/symbol HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
    ],
    ids=["garbage", "version", "header", "body"],
)
def test_malformed_and_huge_requests_are_refused(service, request_):
    with service.connect() as link, contextlib.suppress(ConnectionError):
        link.sendall(request_)
        assert re.match(rb"HTTP/1.. [45]|$", link.recv(100))
    assert service.profile("heap").total("cache") == 32 * MIB


def test_slow_clients_are_cut_off_and_keep_nobody_out(service):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(service.connect())
            time.sleep(0.002)
        trickle = stack.enter_context(service.connect())
        trickle.sendall(b"GET /debug/pprof/heap HTTP/1.1\r\nX: ")
        assert service.profile("profile?seconds=1").total("serve") > 0
        with contextlib.suppress(ConnectionError):
            wait_until(lambda: trickle.send(b"x") and select.select([trickle], [], [], 0)[0])
            assert trickle.recv(100) == b""


def test_a_token_guards_every_page_and_is_not_recorded():
    folder = fresh()
    words = ["run", "-o", folder, "--listen", "127.0.0.1:0", "sleep", "600"]
    with serving(VIGIL, *words, env={"VIGIL_LISTEN_TOKEN": "s3cret"}) as served:
        for wrong in ("", "Bearer ", "Bearer s3cre", "Bearer s3cret2", "Basic !!", "s3cret"):
            assert served.get("/debug/pprof/", Authorization=wrong).status == 401
        assert served.get("heap", Authorization="Bearer s3cret", Host="named.invalid").status == 200
        basic = base64.b64encode(b"anyone:s3cret").decode()
        assert served.get("heap", Authorization=f"Basic {basic}").status == 200
    assert not any(b"s3cret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def refusal(*options, **how):
    folder = fresh()
    result = run(VIGIL, "run", "-o", folder, *options, "echo", "ran", status=125, **how)
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert not (folder / "recording").exists()
    return result.err


def test_mistakes_show_before_the_program_runs():
    for bad in ("", "port", "70000", "::1:80", "[::1]"):
        assert "takes PORT" in refusal("--listen", bad)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("--listen", taken.getsockname()[1])


@pytest.fixture
def without_libraries():
    (hiding := fresh()).mkdir()
    for name in ("libmicrohttpd.so.12", "libcurl.so.4", "libcurl-gnutls.so.4"):
        (hiding / name).touch()
    return {"LD_LIBRARY_PATH": str(hiding)}


def test_an_outside_address_needs_a_token(without_libraries):
    """With no HTTP library it could not bind, even if the check were gone."""
    assert "needs a token" in refusal("--listen", "0.0.0.0:0", env=without_libraries)


def test_a_missing_library_is_named_and_otherwise_not_needed(without_libraries):
    assert "apt install libmicrohttpd12" in refusal("--listen", "0", env=without_libraries)
    assert "apt install libcurl4" in refusal("--push", "http://127.0.0.1:0", env=without_libraries)
    run(VIGIL, "run", "-o", fresh(), "true", env=without_libraries)


def test_the_program_does_not_inherit_the_socket():
    result = run(VIGIL, "run", "-q", "-o", fresh(), "--listen", "0", "ls", "-l", "/proc/self/fd")
    assert "socket" not in result.out


def test_a_client_that_outlasts_the_program_gets_what_there_was():
    with serve(build("service"), 3) as served:
        profile = served.profile("profile?seconds=600")
    assert profile.total("serve") > 0
    assert profile.duration < 60 * SECOND


def test_attach_serves_time_but_no_heap():
    program = start(build("service"), 600)
    try:
        with serving(VIGIL, "attach", program.pid, "-o", fresh(), "--listen", "0") as served:
            assert served.profile("profile?seconds=1").total("serve") > 0
            assert served.get("heap").status == 404
    finally:
        program.kill()
        finish(program, None)


def test_a_program_that_profiles_itself_serves():
    env = {
        "LD_PRELOAD": str(SCRATCH / "lib/libvigil.so"),
        "VIGIL_OPTIONS": f"-o {fresh()} --listen 0",
        "VIGIL_LISTEN_TOKEN": "t",
    }
    with serving(build("service"), 600, env=env) as served:
        assert served.get("heap").status == 401
        assert served.profile("profile?seconds=1", Authorization="Bearer t").total("serve") > 0
        assert served.profile("heap", Authorization="Bearer t").total("cache") == 32 * MIB


def test_go_pprof_fetches_from_redis():
    (home := fresh()).mkdir()
    redis = ["redis-server", "--port", "0", "--unixsocket", "redis", "--save", ""]
    env = {"PPROF_TMPDIR": str(home), "no_proxy": "*", "NO_PROXY": "*"}
    with serve(*redis, cwd=home) as served:
        wait_until((home / "redis").exists)
        load = start("redis-benchmark", "-s", home / "redis", "-t", "set", "-r", "50000",
                     "-d", "200", "-l", "-q", "--csv")  # fmt: skip
        try:
            url = f"http://127.0.0.1:{served.port}"
            cpu = run("go", "tool", "pprof", "-top", "-cum", "-seconds=2", url, env=env).out
            heap = run(
                "go", "tool", "pprof", "-top", "-cum", f"{url}/debug/pprof/heap", env=env
            ).out
        finally:
            os.kill(load.pid, 9)
            finish(load, None)
    assert "Type: cpu" in cpu
    assert "aeMain" in cpu
    assert "Type: inuse_space" in heap
    assert "readQueryFromClient" in heap


def test_mutex_is_the_blame_since_the_last_request():
    with serve(build("holders"), "hang") as served:
        wait_until(lambda: served.profile("mutex").total("lock_crosswise", lock="ledger"))
        timed, rest = served.profile("mutex?seconds=2"), served.profile("mutex")
    assert timed.types == ["samples", "blame"] and 2 * SECOND <= timed.duration < 3 * SECOND
    assert timed.total(lock="ledger") == pytest.approx(timed.duration, rel=0.08)
    assert rest.total(lock="ledger") == pytest.approx(rest.duration, rel=0.08)
