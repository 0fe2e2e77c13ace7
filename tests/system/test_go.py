"""Go programs: wall time by goroutine, every engine, signals, memory and phases."""

import os
import re
import signal

import pytest
from pprof_file import Profile
from support import (
    MIB,
    MS,
    VIGIL,
    Result,
    build,
    build_go,
    engine_option,
    finish,
    fresh,
    near,
    output_alone,
    record,
    run,
    start,
)
from test_stacks import GO_COMPILERS, is_whole, share, with_stacks

EACH_GO = pytest.mark.parametrize("go", GO_COMPILERS)
ENGINES = pytest.mark.parametrize("engine", ["perf", "timer", "ptrace"])
GO = next(iter(GO_COMPILERS), "go")
STATES = {
    "nap": "sleep",
    "napAgain": "sleep",
    "receive": "lock",
    "choose": "poll",
    "lock": "lock",
    "network": "io",
    "systemCall": "io",
    "child": "child",
}


def waits(go, *flags, cgo=False):
    return build_go("waits.go", *["waits_in_c.go"] * cgo, flags=flags, go=go, cgo=cgo)


def record_with(engine, go, *arguments, cgo=False):
    """Without perf, a dynamic program gets timers by itself, and a static one ptrace."""
    if engine == "perf":
        result = record(waits(go, cgo=cgo), *arguments, options=engine_option(engine))
    else:
        program = waits(go, cgo=cgo or engine == "timer")
        options = "--engine ptrace" if cgo and engine == "ptrace" else ""
        result = record(program, *arguments, options=options, under=[build("no_perf")])
    assert ("sampled by ptrace" in result.warnings) == (engine == "ptrace")
    assert engine == "ptrace" or result.summary["engine"] == engine
    assert "delivered nothing" not in result.warnings
    return result


def times(result):
    return {name: int(spent) for name, spent in map(str.split, result.out.splitlines())}


@ENGINES
@EACH_GO
def test_each_wait_has_its_time_state_and_stack(go, engine):
    result = record_with(engine, go, "kinds")
    profile, spent = result.profile("wall.pprof"), times(result)
    for function, state in {**STATES, "compute": "running"}.items():
        stack = (f"main.{function}", "main.main", "runtime.goexit")
        assert profile.total(*stack, goroutine="1") == near(spent[function], 0.15), function
        least = 300 * MS if function == "compute" else spent[function]
        assert profile.total(*stack, state=state) > 0.8 * least, function
    # The program's clock misses its start, and a busy machine makes `compute` most of the rest.
    waiting = profile.total("main.main", goroutine="1") - profile.total(
        "main.compute", goroutine="1"
    )
    assert waiting == near(spent["main"] - spent["compute"], 0.04)
    # Neither threads nor the runtime's own goroutines add their idle time. They do wait for a CPU,
    # the runtime's monitor for seconds on a busy machine, and are held at the start.
    own = profile.matching(pid=profile.matching(goroutine="1")[0].labels["pid"])
    others = [s for s in own if s.labels.get("goroutine") != "1"]
    active = ("running", "runnable", "stopped")
    assert sum(s.values[-1] for s in others if s.labels["state"] not in active) < 0.03 * waiting
    assert "main goroutine" in result.err
    longest = {tuple(wait["calls"][:2]) for wait in result.summary["wall"]["waits"]}
    assert {("time.Sleep", "main.nap"), ("time.Sleep", "main.napAgain")} <= longest


@pytest.mark.parametrize("flag", ["-buildmode=pie", "-ldflags=-s -w"])
@EACH_GO
def test_position_independent_and_stripped_programs_have_goroutines_too(go, flag):
    result = record(waits(go, flag), "crowd", "5", "500ms")
    profile = result.profile("wall.pprof")
    assert profile.total("main.parked", state="lock") == near(5 * times(result)["parked"], 0.15)
    assert len({s.labels["goroutine"] for s in profile.matching(thread="main.parked")}) == 5


@ENGINES
def test_running_time_goes_to_the_goroutine_that_ran(engine):
    result = record_with(engine, GO, "siblings")
    profile, spent = result.profile("wall.pprof"), times(result)
    del spent["main"]
    assert len(spent) == 3
    assert share(with_stacks(result.profile()), is_whole) > 0.97
    for goroutine, cpu in spent.items():
        assert profile.total("main.sibling", goroutine=goroutine, state="running") == near(cpu, 0.2)
    # They take turns on one P, so the first to end waited while the others ran as long.
    assert profile.total(goroutine=min(spent, key=spent.get), state="runnable") > 150 * MS


@ENGINES
@EACH_GO
def test_time_in_c_belongs_to_the_calling_goroutine(go, engine):
    result = record_with(engine, go, "cgo", cgo=True)
    profile, spent = result.profile("wall.pprof"), times(result)
    for caller, callee in [
        ("sleepInC", "c_sleep"),
        ("burnInC", "c_burn"),
        ("callBack", "main.nap"),
    ]:
        seen = profile.total(f"main.{caller}", callee, "main.main", goroutine="1")
        assert seen == near(spent[caller], 0.25), caller
    assert profile.total("main.joinInC", state="lock") == near(spent["joinInC"], 0.2)
    of_c = profile.matching("c_thread", state="sleep")
    assert sum(s.values[-1] for s in of_c) == near(300 * MS, 0.2)
    assert all("tid" in s.labels and "goroutine" not in s.labels for s in of_c)


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
@EACH_GO
def test_labels_are_those_of_the_sample_s_own_moment(go, engine):
    program = build_go("labels.go", flags=("-ldflags=-s -w",), go=go)
    result = record(program, options=engine_option(engine))
    cpu, wall = result.profile(), result.profile("wall.pprof")
    for profile in (cpu, wall):
        for function, tenant in (("main.serveA", "a"), ("main.serveB", "b")):
            served = profile.matching(function, "main.burn")
            assert share(served, lambda s, want=tenant: s.labels.get("tenant") == want) > 0.9
        assert share(profile.matching("main.between"), lambda s: "tenant" in s.labels) < 0.25
        assert share(profile.matching("main.inherit"), lambda s: "job" in s.labels) > 0.9
    in_kernel = cpu.matching("runtime/pprof.Do", "main.burn", mode="kernel")
    assert not in_kernel or any("tenant" in sample.labels for sample in in_kernel)
    assert wall.total("main.nap", job="background", mood="idle", j="x") > 150 * MS


def test_a_crowd_is_summed_and_folded():
    result = record(waits(GO), "crowd", "10000", "2s")
    profile = result.profile("wall.pprof")
    assert profile.total("main.parked") == near(10000 * times(result)["parked"], 0.1)
    labels = {sample.labels["goroutine"] for sample in profile.matching("main.parked")}
    assert len(labels) == 256 + 1 and "others" in labels
    assert re.search(r"10,000 goroutines idled throughout: lock", result.err)
    assert profile.total(goroutine="1", state="sleep") == near(times(result)["parked"], 0.1)


def test_a_goroutine_that_no_sample_hit_is_as_busy_as_its_namesakes():
    samples = record(waits(GO), "dabblers").profile("wall.pprof").matching(thread="main.dabble")
    assert samples and not any("idle" in sample.labels for sample in samples)


def test_a_million_brief_goroutines_leave_few_records():
    result = record(waits(GO), "churn", "1000")
    profile = result.profile("wall.pprof")
    assert (
        1 < len({s.labels.get("goroutine") for s in profile.matching(thread="main.brief")}) <= 257
    )
    assert sum(file.stat().st_size for file in (result.folder / "recording").iterdir()) < MIB
    assert profile.total(state="running") == near(result.profile().total(), 0.15)


@EACH_GO
def test_stacks_that_move_are_never_mixed(go):
    samples = record(waits(go), "moving").profile("wall.pprof").matching(thread="main.mover")
    # A CPU sample can also be in gopark. It is on the system stack, and so may be cut.
    parked = [s for s in samples if s.stack[0] == "runtime.gopark"]
    assert len(parked) > 20
    for sample in parked:
        assert is_whole(sample) and "main.mover" in sample.stack
        assert ("main.left" in sample.stack) != ("main.right" in sample.stack)


@EACH_GO
def test_a_stack_rewritten_while_it_is_read_is_never_mixed(go):
    samples = record(waits(go), "racing").profile("wall.pprof").matching(thread="main.racer")
    sides = [{"main.left", "main.right"} & set(sample.stack) for sample in samples]
    assert {"main.left"} in sides and {"main.right"} in sides
    assert {"main.left", "main.right"} not in sides


@EACH_GO
def test_a_goroutine_preempted_at_any_instruction_has_its_stack(go):
    profile = record(waits(go), "preempted").profile("wall.pprof")
    preempted = profile.matching("runtime.asyncPreempt", state="runnable")
    assert share(preempted, lambda s: is_whole(s) and "main.restless" in s.stack) == 1


@EACH_GO
def test_a_timer_s_sample_is_not_charged_to_the_preemption_that_came_with_it(go):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    rivals = ["sh", "-c", '"$0" preempted & "$0" preempted & "$0" preempted; wait']
    result = record(*one_cpu, *rivals, waits(go, cgo=True), options="--cpu --engine timer")
    busy = result.profile().matching("main.restless")
    assert share(busy, lambda s: s.stack[0] == "runtime.asyncPreempt") < 0.03


@EACH_GO
def test_a_finalizer_s_waits_count_but_not_its_idling(go):
    result = record(waits(go), "finalizer")
    profile = result.profile("wall.pprof")
    (goroutine,) = {sample.labels["goroutine"] for sample in profile.matching("main.nap")}
    assert goroutine != "1"
    assert profile.total(goroutine=goroutine) == near(times(result)["nap"], 0.25)


@ENGINES
@EACH_GO
def test_preemption_os_signal_and_exec_work_as_without_vigil(go, engine):
    alone = output_alone(waits(go, cgo=engine == "timer"), "signals").splitlines()
    result = record_with(engine, go, "signals")
    assert result.out.splitlines()[:2] == alone[:2]
    assert result.profile().total("main.endless") > 0


@EACH_GO
def test_a_timer_does_not_swallow_a_preemption(go):
    assert "main" in times(record_with("timer", go, "collections"))


@EACH_GO
def test_a_goroutine_in_c_is_not_taken_for_one_that_awaits_preemption(go):
    # Go may send a few itself; one for each sample would be 75.
    assert times(record_with("timer", go, "undisturbed"))["signals"] < 10


@ENGINES
@EACH_GO
def test_shares_agree_with_runtime_pprof(go, engine):
    theirs = fresh()
    ours = record_with(engine, go, "pprof", theirs).profile()
    theirs = Profile(theirs)
    for profile in (ours, theirs):
        assert profile.total("main.profiled") == near(3000 * MS, 0.15)
    assert share(with_stacks(ours), is_whole) > 0.99
    # runtime/pprof takes 300 samples, so a share's standard error is at most 0.03.
    for function, truth in (("main.heavy", 0.6), ("main.medium", 0.3), ("main.light", 0.1)):
        found = [p.total(function) / p.total("main.profiled") for p in (ours, theirs)]
        assert found[0] == pytest.approx(truth, abs=0.08)
        assert found[0] == pytest.approx(found[1], abs=0.15)


@pytest.mark.parametrize("denied", [False, True], ids=["plain", "no-perf"])
@EACH_GO
def test_attach_finds_the_goroutines(go, denied):
    target, folder = start(waits(go), "serve"), fresh()
    try:
        target.stdout.readline()
        run(*[build("no_perf")] * denied, VIGIL, "attach", target.pid, "-d", "1", "-o", folder)
    finally:
        os.kill(target.pid, signal.SIGTERM)
    finish(target, status=-signal.SIGTERM)
    result = Result(0, "", "", folder)
    profile, elapsed = result.profile("wall.pprof"), result.summary["elapsed_ns"]
    assert profile.total("main.parked", state="lock") == near(elapsed, 0.15)
    assert profile.total(goroutine="1") == near(elapsed, 0.15)
    assert profile.total("main.burn", "main.serve", goroutine="1", state="running") > 0
    assert profile.total("time.Sleep", "main.serve", goroutine="1", state="sleep") > 0


@pytest.mark.parametrize("cgo", [False, True], ids=["static", "cgo"])
def test_phases_and_memory(cgo):
    env = {"PATH": f"{VIGIL.parent}:{os.environ['PATH']}"}
    result = record(waits(GO, cgo=cgo), "phases", env=env)
    assert result.profile().total("main.compute", phase="load") == near(300 * MS, 0.2)
    rested = result.profile("wall.pprof").total("main.nap", phase="rest")
    assert rested == near(times(result)["nap"], 0.2)
    assert "static" not in result.warnings
    assert result.summary["phases"][0]["allocated_bytes"] == near(64 * MIB, 0.05)
    assert re.search(r"Go's heap and[a-z\s]+6\d\.\d\sMiB", result.err)
    assert 64 <= float(re.search(r"([\d.]+) MiB resident", result.err)[1]) < 90
