"""Who caused a wait: blame.pprof, deadlocks, commands, the critical path and groups of threads."""

import json
import shutil

import pytest
from support import (
    MS,
    NO_GRAPHS,
    VIGIL,
    WORKLOADS,
    Result,
    build,
    compiled,
    fresh,
    host,
    near,
    record,
    run,
    start,
    wait_until,
)

MODES = {"mutex": "table_lock", "rwlock": "cache_lock", "condition": "filled"}


def waited(result, *functions, **labels):
    """A sleep is longer on a busy machine, so the truth is the wall time of the waiter."""
    samples = result.profile("wall.pprof").matching(*functions, **labels)
    return sum(s.values[-1] for s in samples if s.labels["state"] not in ("running", "runnable"))


def check_causes(result, cause):
    blame = result.profile("blame.pprof")
    assert blame.types == ["samples", "blame"]
    for function, sleep in (("cause_long", 600 * MS), ("cause_short", 200 * MS)):
        # On a busy machine the cause wakes late, and the wall profile knows by how much.
        lasted = result.profile("wall.pprof").total(function)
        assert 0.85 * sleep < blame.total(function, cause=cause) < 1.15 * max(lasted, sleep)
    assert blame.total("bystander") < 20 * MS
    assert "cause_long" in result.err[result.err.index("\nBlame") :]


@pytest.mark.parametrize("mode", [*MODES, "join", "pipe", "child"])
def test_a_wait_is_charged_to_its_cause(mode):
    result = record(build("causes"), mode, under=host("unprivileged"))
    check_causes(result, mode)
    first = result.summary["blame"][0]
    assert (first["cause"], first["lock"]) == (mode, MODES.get(mode))
    pid = str(result.summary["processes"][0]["pid"])
    assert result.profile("blame.pprof").total() == near(waited(result, "victim", tid=pid), 0.1)
    longest = max(result.summary["critical_path"], key=lambda s: s["end_ns"] - s["start_ns"])
    assert longest["end_ns"] - longest["start_ns"] == near(waited(result, "cause_long"), 0.15)
    assert longest["tid"] != int(pid)


def test_a_static_program_needs_no_agent():
    result = record(build("causes", "-static"), "mutex")
    check_causes(result, "mutex")
    assert result.profile("blame.pprof").total(lock="table_lock", waiter="victim") > 600 * MS


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc")
def test_musl_names_the_thread_that_unlocks():
    result = record(build("causes", compiler="musl-gcc"), "mutex")
    check_causes(result, "mutex")
    assert result.profile("blame.pprof").total("usleep") > 600 * MS


@pytest.mark.parametrize("checker", ["thread", "address"])
def test_a_sanitizer_still_sees_every_unlock(checker):
    result = record(build("holders", f"-fsanitize={checker}"), "pool")
    assert "Sanitizer" not in result.err + result.out


def test_a_signal_that_nobody_saw_is_unknown():
    result = record(build("causes"), "condition", options="--no-agent")
    blame = result.profile("blame.pprof")
    assert blame.total("[unknown]", cause="condition") == near(blame.total(), 0.1)
    assert 640 * MS < blame.total() == near(waited(result, "victim"), 0.1)


def test_in_a_convoy_only_the_holders_are_blamed():
    result = record(build("holders"), "convoy")
    blame = result.profile("blame.pprof")
    total = blame.total(lock="ledger")
    assert total == near(waited(result, "join_convoy", state="lock"), 0.1)
    assert blame.total("hold_long", lock="ledger") > blame.total("hold_briefly", lock="ledger")
    assert blame.total("hold_long", lock="ledger") > total / 2
    assert blame.total("work_outside", lock="ledger") < total / 10


def test_an_idle_pool_drowns_nothing():
    result = record(build("holders"), "pool")
    blame = result.profile("blame.pprof")
    held_up = waited(result, "write_entry", state="lock")
    assert 225 * MS < blame.total("write_entry", lock="ledger") == near(held_up, 0.15)
    assert blame.total(cause="condition") < 50 * MS and blame.total() < 550 * MS
    assert result.summary["wall"]["idle_threads"]["threads"] >= 7
    assert result.summary["wall"]["other_threads"][0]["group"] == "write_entry"

    def top(*options):
        return json.loads(run(VIGIL, "top", "--wall", "--json", *options, result.folder).out)

    whole, busy = result.profile("wall.pprof").total(), top()
    assert busy["total"] + busy["idle_left_out"] == top("--idle")["total"] == whole
    assert busy["total"] < whole / 2
    assert top("--focus", "wait_for_work")["total"] > whole / 2
    assert "--idle shows them" in run(VIGIL, "top", "--wall", result.folder).out
    assert "without idle threads" in (result.folder / "wall.flame.svg").read_text()
    assert "wait_for_work" in run(VIGIL, "convert", "--wall", "--to", "folded", result.folder).out


def test_a_semaphore_that_threads_take_turns_at_is_a_lock():
    result = record(build("holders"), "semaphore")
    blame = result.profile("blame.pprof").total("take_turns", cause="semaphore", lock="turn")
    assert blame > waited(result, "take_turns", state="lock") * 0.6


def test_of_two_peers_the_one_that_answers_is_blamed():
    blame = record(build("holders"), "sockets").profile("blame.pprof")
    assert blame.total("answer_slowly", cause="socket") == near(800 * MS, 0.2)
    assert blame.total("stand_by", cause="socket") < 100 * MS


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust_has_its_locks_told_from_its_conditions():
    result = record(compiled("holders", "rustc", "-O", "-g", WORKLOADS / "holders.rs", "-o"))
    blame = result.profile("blame.pprof")
    held = blame.total("holders::write_entry", cause="mutex", lock="holders::LEDGER")
    assert held == near(waited(result, "holders::write_entry", state="lock"), 0.08)
    assert held > 380 * MS and blame.total(cause="condition") < 100 * MS


def cycle_of(result):
    return {(m["lock"], *m["calls"][:1]) for m in result.summary["deadlocks"]}


def test_a_deadlock_is_reported_with_stacks_and_names():
    result = record(build("causes"), "deadlock", status=-14)
    members = {member["lock"]: member for member in result.summary["deadlocks"]}
    assert "right" in members["table_lock"]["calls"] and "left" in members["index_lock"]["calls"]
    assert members["table_lock"]["holder_tid"] == members["index_lock"]["tid"]
    assert "Hung    a deadlock in causes" in result.err
    alone = record(build("holders"), "relock", status=-14)
    assert cycle_of(alone) == {("ledger", "pthread_mutex_lock")}


def test_attach_finds_a_deadlock():
    target, folder = start(build("holders"), "hang"), fresh()
    try:
        wait_until(lambda: "futex" in run("sh", "-c", f"cat /proc/{target.pid}/wchan").out)
        said = run(VIGIL, "attach", target.pid, "-d", "1", "-o", folder, env=NO_GRAPHS).err
    finally:
        target.kill()
        target.communicate()
    assert "deadlock" in said and said.count("lock_crosswise") >= 2
    assert {lock for lock, _ in cycle_of(Result(0, "", "", folder))} == {"ledger", "queue"}


@pytest.mark.parametrize("mode", ["timed", "broken"])
def test_a_cycle_that_ends_is_no_deadlock(mode):
    result = record(build("holders"), mode)
    assert result.summary["deadlocks"] == [] and "deadlock" not in result.err


def test_a_build_has_its_jobs_and_its_critical_path():
    job, rules = build("job"), fresh(".mk")
    padding = " ".join(f"-DOPTION_{n}" for n in range(300))
    rules.write_text(
        f"all: aside last\naside:\n\t{job} 20 0 aside.c\n"
        f"first:\n\t{job} 300 0 {padding} first.c --password hunter2 {padding}\n"
        f"last: first\n\t{job} 50 0 last.c\n"
    )
    result = record("make", "-s", "-j2", "-f", rules)
    steps = result.summary["critical_path"]
    jobs = [step["brief"] for step in steps if step["brief"].startswith("job")]
    assert len(jobs) == 2 and "first.c" in jobs[0] and "last.c" in jobs[1]
    assert all(a["end_ns"] == b["start_ns"] for a, b in zip(steps, steps[1:], strict=False))
    assert (steps[0]["start_ns"], steps[-1]["end_ns"]) == (0, result.summary["elapsed_ns"])
    costliest = result.summary["commands"][0]
    assert len(costliest["command"].encode()) <= 1024 and "first.c" in costliest["command"]
    assert result.profile().total(command=costliest["command"]) == near(320 * MS, 0.15)
    assert "hunter2" not in json.dumps(result.summary)
    assert "\nJobs" in result.err and "\nPath" in result.err
    assert "last.c" in run(VIGIL, "convert", "--to", "trace", result.folder).out


def test_the_slow_stage_of_a_pipeline_is_blamed():
    result = record("sh", "-c", f"{build('job')} 300 0 slow | cat | wc -c")
    samples = result.profile("blame.pprof").matching(cause="pipe", waiter_thread="wc")
    slow = sum(s.values[-1] for s in samples if s.labels["process"] == "job")
    assert slow > waited(result, process="wc") * 0.7
    longest = max(result.summary["critical_path"], key=lambda s: s["end_ns"] - s["start_ns"])
    assert longest["command"].endswith("slow")


def test_a_child_that_its_parent_kills_is_blamed():
    result = record("timeout", "0.4", build("job"), 60_000, status=124)
    blamed = result.profile("blame.pprof").total(cause="child", process="job")
    assert blamed > 0.75 * waited(result, process="timeout") > 200 * MS
    longest = max(result.summary["critical_path"], key=lambda s: s["end_ns"] - s["start_ns"])
    assert longest["brief"].startswith("job")


def test_a_title_keeps_what_lasts():
    (process,) = record(build("holders"), "title").summary["processes"]
    assert process["command"].endswith("holders title") and process["title"] == "pool: ann"


def test_a_helper_that_is_joined_at_the_end_does_not_take_over_the_path():
    summary = record(build("holders"), "dismissal").summary
    longest = max(summary["critical_path"], key=lambda s: s["end_ns"] - s["start_ns"])
    assert longest["tid"] == summary["processes"][0]["pid"]
    assert longest["end_ns"] - longest["start_ns"] > 550 * MS


def test_a_row_for_several_commands_names_only_their_program():
    result = record("sh", "-c", "sleep 0.3; sleep 0.2; :", options="--wall")
    assert "waited for sleep, " in result.err.split("\nBlame")[1]


def test_threads_of_one_function_have_their_balance():
    result = record(build("holders"), "uneven")
    (group,) = result.summary["wall"]["other_threads"]
    assert (group["group"], group["threads"]) == ("share", 3)
    assert [group["ran_ns"][key] for key in ("least", "mean", "most")] == near(
        [50 * MS, 117 * MS, 250 * MS], 0.15
    )


def test_spinning_at_a_barrier_is_waiting():
    result = record(build("barriers", "-fopenmp"), env={"OMP_WAIT_POLICY": "active"})
    wall = result.summary["wall"]
    ran = wall["other_threads"][0]["ran_ns"]
    assert wall["other_threads"][0]["group"] == "OpenMP"
    assert ran["least"] < 200 * MS and ran["most"] == near(400 * MS, 0.2)
    assert wall["main_thread"]["barrier_ns"] > 0


def test_a_sample_in_openmp_s_constructor_does_not_make_the_leader_a_worker():
    result = record(build("barriers", "-fopenmp"), options="--wall --hz 8000")
    (workers,) = result.summary["wall"]["other_threads"]
    assert workers["group"] == "OpenMP" and "ran_ns" in workers


def test_the_gil_is_charged_to_its_holder():
    (script := fresh(".py")).write_text(
        "import threading, time\n"
        "def crunch():\n"
        "    while time.thread_time() < 0.3: sum(range(2000))\n"
        "threads = [threading.Thread(target=crunch) for _ in range(2)]\n"
        "for thread in threads: thread.start()\n"
        "for thread in threads: thread.join()\n"
    )
    result = record("/usr/bin/python3", script, options="--wall")
    blame = result.profile("blame.pprof")
    assert blame.total(cause="gil") == near(waited(result, state="gil"), 0.1)
    assert blame.total("crunch", cause="gil") > blame.total(cause="gil") / 2 > 50 * MS
