"""Wall-clock profiles."""

import os

import pytest
from support import (
    HOSTS,
    IS_ROOT,
    MACHINE,
    MS,
    NOBODY,
    build,
    engine_option,
    host,
    near,
    record,
    run,
)

STATES = {
    "on_cpu": ("running", None),
    "in_sleep": ("sleep", "sys_clock_nanosleep"),
    "in_lock": ("lock", "sys_futex"),
    "in_read": ("io", "sys_read"),
    "in_epoll": ("poll", "sys_epoll_pwait" if MACHINE == "aarch64" else "sys_epoll_wait"),
    "in_alloca": ("sleep", "sys_clock_nanosleep"),
}
ENGINES = pytest.mark.parametrize("engine", ["perf", "timer"])


def timed_threads(result):
    return [
        (tid, int(life), int(cpu)) for tid, life, cpu in map(str.split, result.out.splitlines())
    ]


@pytest.mark.parametrize(
    ("flag", "where"),
    [
        *(("-fno-omit-frame-pointer", w) for w in HOSTS),
        ("-fomit-frame-pointer", "plain"),
        ("-static", "plain"),
    ],
)
def test_each_wait_has_its_time_state_and_stack(flag, where):
    result = record(build("mixed", flag), options="--wall", under=host(where))
    profile = result.profile("wall.pprof")
    for function, spent in map(str.split, result.out.splitlines()):
        state, call = STATES[function]
        assert profile.total(function, "main") == near(int(spent), 0.15)
        explained = profile.total(function, state=state) + profile.total(function, state="runnable")
        assert explained > 0.8 * int(spent)
        if call:
            assert {sample.stack[0] for sample in profile.matching(function, state=state)} == {call}
    assert "sleep_ms < in_sleep" in result.err
    assert not (result.folder / "cpu.pprof").exists()


def test_descriptors_children_and_stops_are_told_apart():
    profile = record(build("waits"), "kinds").profile("wall.pprof")
    for kind in ("pipe", "socket", "terminal"):
        assert profile.total("read_late_byte", state="io", descriptor=kind) > 140 * MS
    assert profile.total("wait_for_child", "sys_wait4", state="child") > 140 * MS
    assert profile.total("be_stopped", state="stopped") > 140 * MS


@ENGINES
def test_waiting_for_a_cpu_is_not_running(engine):
    result = record(build("waits"), "compete", options=engine_option(engine))
    wall, cpu = result.profile("wall.pprof"), result.profile()
    for tid, life, used in timed_threads(result):
        assert wall.total(tid=tid) == near(life, 0.03)
        assert wall.total(tid=tid, state="running") == near(used, 0.03)
        assert wall.total("compete", tid=tid, state="runnable") == near(life - used, 0.15)
    assert wall.total("compete", state="running") == near(cpu.total("compete"), 0.05)


@ENGINES
def test_a_yielding_thread_s_wait_is_not_charged_to_its_earlier_work(engine):
    wall = record(build("waits"), "yield", options=engine_option(engine)).profile("wall.pprof")
    waited = wall.total("before_yielding", state="runnable")
    assert waited < wall.total(state="runnable") / 2
    assert wall.total(state="runnable") > 700 * MS


@ENGINES
def test_threads_that_switch_all_the_time_keep_their_totals(engine):
    result = record(build("waits"), "volley", options=engine_option(engine))
    wall = result.profile("wall.pprof")
    for tid, life, used in timed_threads(result):
        assert wall.total(tid=tid) == near(life, 0.03)
        assert wall.total(tid=tid, state="running") == pytest.approx(used, abs=life * 0.03)


@pytest.mark.parametrize("moves", [0, 1], ids=["stays", "leaves-its-cpu"])
def test_totals_hold_when_the_recorder_falls_behind(moves):
    if moves and int(os.uname().release.split(".")[0]) < 6:
        pytest.skip("before Linux 6.0, a ring tells of its losses only with its next event")
    result = record(build("waits"), "outrun", moves)
    wall = result.profile("wall.pprof")
    [(tid, life, used)] = timed_threads(result)
    assert life * 0.97 < wall.total(tid=tid) <= result.summary["elapsed_ns"]
    assert wall.total(state="running") == near(used, 0.03)
    assert wall.total("main_sleep", state="sleep") == near(900 * MS, 0.15)
    assert result.profile().total() == near(used, 0.03)
    assert result.summary["engine"] != "perf" or "[lost]" in result.warnings


def test_waits_that_end_a_long_calm_are_placed():
    result = record(build("waits"), "calm")
    wall = result.profile("wall.pprof")
    assert wall.total("main_sleep", state="sleep") == near(100 * MS, 0.25)
    assert wall.total("short_sleep", state="sleep") == near(200 * MS, 0.25)
    assert result.profile().total("mode_calm") == near(2500 * MS, 0.03)


def test_sleepers_are_seen_to_move_beside_an_active_thread():
    wall = record(build("waits"), "beside").profile("wall.pprof")
    assert wall.total("main_sleep", state="sleep") == near(3900 * MS, 0.1)
    assert wall.total("second_sleep", state="sleep") == near(3000 * MS, 0.1)


def test_a_pool_of_sleepers_is_one_line():
    result = record(build("waits"), "pool", "200")
    assert "200 threads idled throughout" in result.err
    assert result.summary["wall"]["waits"][0]["calls"][:2] == ["usleep", "main_sleep"]
    assert result.profile("wall.pprof").total("idle", "sys_pause") > 200 * 900 * MS


def test_without_proc_the_cpu_profile_is_kept():
    if run("unshare", "-rm", "true", status=None).status:
        pytest.skip("this host has no user namespaces")
    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    result = record(build("unruly"), "work", options=engine_option("perf"), under=hide)
    assert "/proc is not mounted" in result.warnings
    assert result.profile().total("work") == near(300 * MS, 0.1)


def test_a_process_that_cannot_be_read_is_explained():
    if not IS_ROOT:
        pytest.skip("it needs a second user")
    result = record(build("waits"), "secretive", under=NOBODY)
    assert "may not be read" in result.warnings
    assert result.profile().total("compete") == near(300 * MS, 0.1)
    assert result.profile("wall.pprof").total("[unsampled]") > 250 * MS


def test_the_main_thread_is_named_after_an_exec():
    wrapped = record("sh", "-c", "exec sleep 1")
    assert "main thread of sleep, " in wrapped.err
    assert wrapped.summary["wall"]["main_program"] == "sleep"
    assert "main thread of sleep, " in record("sh", "-c", "exec sleep 0.3", options="--wall").err
    direct = record("sleep", "0.1")
    assert "main thread, " in direct.err
    assert direct.summary["wall"]["main_program"] is None
