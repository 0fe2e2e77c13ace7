"""Process trees, programs where the agent cannot go, and attaching."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    IS_ROOT,
    MIB,
    MS,
    NO_GRAPHS,
    NOBODY,
    SCRATCH,
    VIGIL,
    Result,
    build,
    engine_option,
    finish,
    fresh,
    host,
    near,
    record,
    run,
    start,
    wait_until,
)  # fmt: skip

ENGINES = pytest.mark.parametrize("engine", ["perf", "timer"])
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it changes user")


def need_namespaces():
    if run("unshare", "--user", "--pid", "--fork", "true", status=None).status:
        pytest.skip("this host has no user namespaces")


@ENGINES
@pytest.mark.parametrize(
    "mode",
    [
        "thread_exec",
        "raw_fork",
        "large_fork",
        "strict_sandbox",
        "pid_namespace",
        pytest.param("drop_privileges", marks=needs_root),
    ],
)
def test_every_process_is_sampled_once(mode, engine):
    if mode == "pid_namespace":
        need_namespaces()
    result = record(build("unruly"), mode, options=engine_option(engine))
    assert result.out == "ok\n" and "cannot be preloaded" not in result.err
    assert result.profile().total("work", "main") == near(300 * MS, 0.15)
    held = 64 * MIB * (2 if mode == "raw_fork" else 1)
    assert result.profile("mem.pprof").total("hold_memory") == near(held, 0.1)


@needs_root
@ENGINES
def test_a_reused_pid_is_a_new_process(engine):
    result = record(build("unruly"), "reused_pid", options=f"--heap-rate 1 {engine_option(engine)}")
    assert result.profile().total("work") == near(300 * MS, 0.15)
    assert result.profile("mem.pprof").total("hold_memory") == 3 * 64 * MIB
    assert result.profile("peak.pprof").total("hold_memory") == 64 * MIB


@ENGINES
def test_samples_under_the_loaders_locks_block_nobody(engine):
    options = f"--hz 10000 --heap-rate 1 {engine_option(engine)}"
    result = record(build("unruly"), "libc_locks", options=options)
    assert result.out == "ok\n"
    assert result.profile("mem.pprof").total("work_under_loader_lock", kind="alloc_objects") == 1200
    assert result.profile().total("work", "dl_iterate_phdr") > 0


def test_a_flood_of_heap_samples_leaves_room_for_cpu_samples():
    result = record(build("unruly"), "flat_out", options="--engine timer --heap-rate 1")
    assert result.profile().total("allocate_flat_out") == near(500 * MS, 0.1)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
def test_a_program_that_leaves_perfs_cpus_is_taken_over():
    engine_option("perf")
    first, second = sorted(os.sched_getaffinity(0))[:2]
    command = ["taskset", "-c", second, build("split")]
    result = record(*command, options="--cpu --no-agent", under=["taskset", "-c", first])
    assert "perf engine delivered nothing" in result.warnings
    assert result.profile().total("heavy", "main") == near(1200 * MS, 0.2)


def test_a_32_bit_program_runs_as_alone_and_is_accounted():
    program = build("narrow", "-m32")
    if run(program, status=None).status:
        pytest.skip("this kernel runs no 32-bit programs")
    result = record("env", program, options="-q")
    assert (result.out, result.err) == ("ok\n", "")
    assert result.profile().total() > 200 * MS


def test_c11_threads_get_timers():
    result = record(build("unruly"), "c11_thread", options="--engine timer")
    assert result.profile().total("work", "work_and_answer") == near(300 * MS, 0.1)


def test_a_long_system_call_is_counted_once_under_its_caller():
    result = record(build("unruly"), "long_call", options="--engine timer")
    spent = int(result.out.split()[0])
    for name, labels in (("cpu.pprof", {}), ("wall.pprof", {"state": "running"})):
        # A virtual machine's first touch of its memory can take the call past the limit of 2 s.
        seen = result.profile(name).total("one_long_call", **labels)
        assert min(spent, 2000 * MS) - 20 * MS <= seen <= spent + 20 * MS
        assert result.profile(name).total("work", **labels) == near(300 * MS, 0.1)


def test_a_long_system_call_has_its_caller_when_it_comes_before_any_sample():
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=50M", "count=1"]
    profile = record(*command, options="--cpu --engine timer").profile()
    assert profile.total("[unsampled]") < profile.total() / 4


@ENGINES
def test_children_that_nobody_waits_for_are_counted(engine):
    result = record(build("unruly"), "unwaited_children", options=f"--cpu {engine_option(engine)}")
    assert result.profile().total("work") == near(300 * MS, 0.15)


@ENGINES
def test_libraries_that_take_turns_at_one_address_keep_their_names(engine):
    libraries = [build("spinner", "-shared", "-fPIC", f"-DNAME={n}") for n in ("alpha", "omega")]
    result = record(
        build("unruly"), "plugins", *libraries, options=f"--cpu {engine_option(engine)}"
    )
    for name in ("alpha", "omega"):
        assert result.profile().total(name, "spin", "main") == near(720 * MS, 0.15)


def test_dlopen_keeps_its_search_path():
    library = build("spinner", "-shared", "-fPIC", "-DNAME=alpha")
    program = build("unruly", f"-Wl,--enable-new-dtags,-rpath,{library.parent}")
    assert record(program, "plugins", library.name).out == "ok\n"


def test_children_of_the_shell_that_became_vigil_are_not_the_programs():
    folder = fresh()
    run("sh", "-c", f"{build('narrow')} & sleep 1.5 & exec {VIGIL} run -o {folder} sleep 1")
    summary = Result(0, "", "", folder).summary
    assert summary["cpu"]["total_ns"] < 100 * MS and summary["process_count"] == 1


def test_an_exec_that_a_visit_catches_halfway_counts_once():
    command = [build("starter"), "fork", 150, build("brief"), 1]
    result = record(*command, options="--wall --wall-hz 1000")
    pids = [each["pid"] for each in result.summary["processes"] if each["name"] == "brief"]
    assert len(pids) == len(set(pids)) == 150
    samples = result.profile("wall.pprof").matching(thread="brief")
    assert {sample.labels["process"] for sample in samples} == {"brief"}


def test_a_recorder_that_is_held_up_keeps_apart_the_heaps_before_and_after_an_exec():
    stutter = ["env", f"LD_PRELOAD={build('stutter', '-shared', '-fPIC')}"]
    for _ in range(20):
        result = record("sh", "-c", "exec sleep 0.03", options="--heap-rate 1", under=stutter)
        assert {s.labels["process"] for s in result.profile("mem.pprof").samples} == {"sh", "sleep"}


def test_each_command_of_a_shell_runs_once_however_the_shell_forks():
    script = "for i in $(seq 20); do x=$(seq 3000 | sort -r); (sleep 0.001; :); done"
    summary = record("sh", "-c", script, options="--wall --wall-hz 1000").summary
    runs = {each["command"]: each["runs"] for each in summary["commands"]}
    assert [runs[name] for name in ("seq 3000", "sort -r", "sleep 0.001")] == [20] * 3
    assert runs[f"sh -c {script}"] == 1


def test_a_script_that_runs_itself_has_as_many_runs():
    (script := fresh()).write_text(
        '[ "$D" = xxx ] || D=x$D sh "$0"; ( (sleep 0.01; :) & ); sleep 0.1'
    )
    summary = record("sh", script).summary
    assert {each["command"]: each["runs"] for each in summary["commands"]}[f"sh {script}"] == 4
    assert summary["process_count"] == 4 * 5


def test_survivors_are_left_unharmed():
    result = record(build("hostile"), "daemon", options="--engine timer")
    assert result.out == "ok\n" and "--wait" in result.warnings


def test_the_command_s_time_is_told_from_that_of_its_survivors():
    result = record(
        "sh", "-c", "(while kill -0 $$; do sleep 0.1; done; sleep 1) 2>&- &", options="--wait"
    )
    assert re.search(r"sh exited with status 0 after [\d.]+ .?s; recorded for [\d.]+ s", result.err)


def test_a_static_program_after_an_exec_is_given_to_ptrace():
    result = record(
        build("no_perf", "-no-pie"), build("unruly", "-static"), "work", under=host("no-perf")
    )
    assert result.profile().total("work", "main") == near(300 * MS, 0.2)
    assert "ptrace" in result.warnings and "heap is not profiled" in result.warnings


def test_the_environment_has_only_the_two_variables_added():
    def variables(result):
        return set(result.out.split("\0"))

    alone = variables(run("env", "-0", env=NO_GRAPHS))
    added = variables(record("env", "-0")) - alone
    assert sorted(v.split("=")[0] for v in added) == ["LD_PRELOAD", "VIGIL_SESSION"]
    assert variables(record("env", "-0", options="--no-agent")) == alone


@pytest.mark.parametrize("given", [[], ["A=1"], ["LD_PRELOAD="], ["LD_PRELOAD=libm.so.6", "B=2"]])
def test_an_environment_of_the_programs_own_making_arrives_as_made(given):
    result = record("env", "-i", *given, "/usr/bin/env", options="--heap-rate 1")
    assert result.out.split() == given
    assert [("heap_at_end" in p) for p in result.summary["processes"]] == [True, True]


def test_the_users_preload_reaches_the_program_but_not_vigil():
    profile = fresh()
    variables = {"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": str(profile)}
    result = record(build("unruly"), "work", env=variables)
    assert result.profile().total("work") == near(300 * MS, 0.1)
    assert result.err.count("PROFILE: interrupts") == 1
    assert re.search(r"\bwork\b", run(VIGIL, "top", profile).out)
    assert [path.name for path in SCRATCH.glob(f"{profile.name}_*")] == []


@pytest.mark.parametrize("through", ["nothing", "env", "static"])
def test_a_sanitized_program_is_profiled_without_the_agent(through):
    program = build("split", "-DROUNDS=2", "-fsanitize=address")
    before = {"nothing": [], "env": ["env"], "static": ["env", build("timed", "-static")]}[through]
    result = record(*before, program, options="-q", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.out.split()[0], result.err) == ("ok", "")
    assert result.profile().total("heavy") == near(600 * MS, 0.1)
    assert "heap is not profiled" in result.warnings


@needs_root
def test_a_setuid_program_keeps_its_rights():
    program = fresh()
    shutil.copy("/usr/bin/id", program)
    program.chmod(0o4755)
    result = record(program, "-u", under=NOBODY)
    assert result.out == run(*NOBODY, program, "-u").out and "setuid" in result.warnings


@needs_root
def test_a_user_who_cannot_read_the_agent_hears_no_complaint():
    private = fresh()
    private.mkdir(mode=0o700)
    for part in ("bin", "lib"):
        shutil.copytree(SCRATCH / part, private / part)
    result = run(
        private / "bin/vigil", "run", "-q", "-o", fresh(), build("unruly"), "drop_privileges"
    )
    assert (result.out, result.err) == ("ok\n", "")


def test_a_debugger_can_run_under_vigil():
    commands = ["-ex", "break work", "-ex", "run", "-ex", "continue"]
    result = record(
        "gdb",
        "-batch",
        "-nx",
        *commands,
        "--args",
        build("unruly"),
        "work",
        options="--engine timer",
    )
    assert "Breakpoint 1, work" in result.out and "exited normally" in result.out


def state_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return [line for line in lines if line.startswith(("TracerPid", "SigBlk", "SigCgt", "Threads"))]


@pytest.mark.parametrize("how", ["plain", "no-perf", "namespaces"])
def test_attach_profiles_every_thread_and_leaves_the_process_as_it_was(how):
    command = [build("unruly"), "serve"]
    if how == "namespaces":
        need_namespaces()
        hidden = fresh()
        hidden.mkdir()
        script = f"mount -t tmpfs none {hidden} && cp {command[0]} {hidden}"
        script += f" && exec {hidden}/unruly serve"
        command = ["unshare", "-r", "--mount", "--pid", "--fork", "sh", "-c", script]
    target, folder = start(*command, stdin=subprocess.PIPE), fresh()
    target.stdout.readline()
    before = state_of(target.pid)
    under = [build("no_perf")] if how == "no-perf" else []
    run(*under, VIGIL, "attach", target.pid, "-d", "1", "-o", folder)
    assert state_of(target.pid) == before
    assert finish(target).out == "ok\n"
    result = Result(0, "", "", folder)
    assert result.profile().total("work", "work_for_ever") > 0.7 * result.profile().total() > 0
    waited = result.profile("wall.pprof").total("sys_read", "main", state="io", descriptor="pipe")
    assert waited == near(result.summary["elapsed_ns"], 0.1)
    assert "no heap profile" in result.warnings


def test_attach_ends_with_ctrl_c_or_with_the_process():
    for ending in ("running", "ended"):
        target, folder = start(build("unruly"), "serve", stdin=subprocess.PIPE), fresh()
        target.stdout.readline()
        vigil = start(VIGIL, "attach", target.pid, "-o", folder)
        assert "recording process" in vigil.stderr.readline()
        if ending == "running":
            os.kill(vigil.pid, signal.SIGINT)
            wait_until((folder / "summary.json").exists)
        assert finish(target).out == "ok\n"
        finish(vigil)
        assert Result(0, "", "", folder).summary["ending"]["kind"] == ending


def test_attach_explains_a_refusal():
    gone = start("true")
    finish(gone)
    assert "no process" in run(VIGIL, "attach", gone.pid, "-o", fresh(), status=125).err
    if IS_ROOT:
        target = start("cat", stdin=subprocess.PIPE)
        assert "as root" in run(*NOBODY, VIGIL, "attach", target.pid, "-o", fresh(), status=125).err
        finish(target)


def test_doctor_tries_each_engine():
    report = run(*host("no-perf"), VIGIL, "doctor").out
    assert re.search(r"perf engine +no +perf events are refused.*PERFMON", report)
    assert re.search(r"timer engine +works", report) and "will use the timer engine" in report
