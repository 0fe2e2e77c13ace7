"""The agent wherever it is loaded, ptrace wherever it stops a thread, and a recorder that fails."""

import os
import shutil
import signal

import pytest
from support import (
    IS_ROOT,
    MIB,
    MS,
    NO_GRAPHS,
    NOBODY,
    VIGIL,
    Result,
    build,
    finish,
    fresh,
    host,
    near,
    record,
    run,
    start,
    wait_until,
)

TIMERS = "--engine timer"
LOADER = "/lib64/ld-linux-x86-64.so.2"


def cramped(*flags, **how):
    return build("cramped", "-Wl,-z,now", *flags, **how)


def test_a_clone_child_needs_no_thread_local_storage():
    assert record(cramped(), "blank_storage", options=TIMERS).out == "ok\n"


def test_small_threads_take_little_address_space():
    command = ["prlimit", f"--as={200 * MIB}", cramped(), "many_threads"]
    assert record(*command, options=TIMERS).out == run(*command).out == "ok\n"


def test_the_agents_memory_does_not_count_against_what_may_be_locked():
    command = ["prlimit", f"--memlock={7 * MIB}", cramped(), "lock_memory"]
    if run(*NOBODY, *command, status=None).status:
        pytest.skip("this user may lock too little memory")
    result = record(*command, options=TIMERS, under=NOBODY)
    assert result.out == "ok\n" and result.profile().total("work") == near(100 * MS, 0.15)
    assert result.profile("mem.pprof").total("mode_lock_memory") == near(MIB, 0.1)


def test_a_hit_at_the_entry_of_a_masked_handler_displaces_no_signal():
    assert record(cramped(), "brief_masked_handlers", options=TIMERS).out == "ok\n"


@pytest.mark.parametrize("stack", [[], [65536], [16384]])
def test_a_signal_to_a_thread_in_a_masked_handler_waits_and_arrives(stack):
    result = record(cramped(), "masked_handler", *stack, options=TIMERS)
    assert result.out == "ok\n"
    if stack != [16384]:
        assert result.profile().total("work", "be_signalled_from_outside") == near(300 * MS, 0.25)


def test_time_in_a_handler_without_room_for_a_sample_goes_to_no_other_code():
    profile = record(cramped(), "small_handler_stack", options=TIMERS).profile()
    assert profile.total("[unsampled]") > 0.85 * profile.total() > 250 * MS


@pytest.mark.parametrize("through", ["nothing", "raw exec", "static parent"])
def test_a_musl_program_is_profiled_with_each_block_once(through):
    before = {
        "nothing": [],
        "raw exec": [cramped(), "raw_exec"],
        "static parent": [cramped("-static"), "raw_exec"],
    }[through]
    program = cramped(compiler="musl-gcc")
    result = record(*before, program, "allocate", options=f"-q {TIMERS} --heap-rate 1")
    assert (result.out, result.err) == ("ok\n", "")
    assert result.profile("mem.pprof").total("mode_allocate") == 4000 * 100
    assert result.profile().total("work") == near(200 * MS, 0.1)


@pytest.mark.parametrize("through", ["loader", "static parent"])
@pytest.mark.parametrize(
    "flags",
    [["-fsanitize=address"], ["-fsanitize=address", "-DOWN_ASAN_OPTIONS"], ["-fsanitize=leak"]],
)
def test_a_sanitized_program_starts_however_it_is_run(flags, through):
    before = [LOADER] if through == "loader" else [cramped("-static"), "raw_exec"]
    command = [*before, cramped(*flags), "raw_exec", "/bin/echo", "ok"]
    result = record(*command, options="-q")
    assert (result.out, result.err) == ("ok\n", "")


@pytest.mark.parametrize("through", ["nothing", "static parent"])
def test_a_program_with_a_loader_and_no_libc_starts(through):
    before = [cramped("-static"), "raw_exec"] * (through == "static parent")
    result = record(*before, build("no_libc", "-nostdlib", "-pie"), options="-q", status=7)
    assert result.err == ""


def test_a_tracer_sees_no_signal_of_vigils():
    result = record("strace", "-f", "-e", "trace=none", build("brief"), options="-q")
    assert result.err == "+++ exited with 0 +++\n"


@pytest.mark.parametrize("tool", ["helgrind", "drd"])
def test_a_race_detector_finds_nothing_in_the_agent(tool):
    command = ["valgrind", "-q", f"--tool={tool}", "--error-exitcode=1"]
    result = record(*command, build("sandboxed"), "work", options="-q", under=host("no-perf"))
    assert (result.out, result.err) == ("ok\n", "")


@pytest.mark.parametrize(
    "mode", ["write", "writev", "sendmsg", "sendfile", "waitall", "packets", "devices"]
)
def test_a_ptrace_stop_changes_no_transfer(mode):
    result = record(build("stopped", "-static"), mode, options="--cpu", under=host("no-perf"))
    assert result.out == "ok\n" and result.profile().total("main") > 400 * MS


@pytest.mark.skipif(not IS_ROOT, reason="it changes user")
def test_a_ptrace_stop_costs_no_exec_its_rights():
    program, copy = build("stopped", "-static"), fresh()
    shutil.copy(program, copy)
    os.chown(copy, 65533, 65533)
    copy.chmod(0o4755)
    if run(*NOBODY, program, "setuid", copy, status=None).status:
        pytest.skip("setuid has no effect here")
    assert record(program, "setuid", copy, options="--engine ptrace", under=NOBODY).out == "ok\n"


@pytest.mark.parametrize("reason", ["io_uring", "sanitizer"])
def test_ptrace_stays_away_where_it_could_do_harm_and_says_so(reason):
    if reason == "io_uring":
        command = [build("stopped", "-static"), "io_uring"]
    else:
        command = [cramped("-fsanitize=address", "-DOWN_ASAN_OPTIONS"), "allocate"]
    result = record(*command, under=host("no-perf"), status=None)
    if result.status == 77:
        pytest.skip("this host has no io_uring")
    assert result.out == "ok\n" and reason in result.warnings
    assert "--engine ptrace" in result.warnings
    assert result.profile().total("[unsampled]") > 150 * MS


@pytest.mark.parametrize("mebibytes", [24, 32, 48, 64, 128])
def test_a_recorder_without_memory_keeps_the_programs_status(mebibytes):
    limit = ["prlimit", f"--as={mebibytes * MIB}"]
    if run(*limit, VIGIL, "--version", status=None).status:
        pytest.skip("Vigil cannot be loaded in so little")
    result = record("sh", "-c", "seq 300000 | wc -l; exit 7", under=limit, status=7)
    assert result.out == "300000\n"


def has_seen_a_child(folder):
    report = run(VIGIL, "report", folder, "--from=0", "-o", fresh(), status=None, env=NO_GRAPHS)
    return " child " in report.out + report.err


def test_after_a_crash_of_the_recorder_signals_and_status_still_pass_and_files_are_written():
    folder = fresh()
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.02; done"
    vigil = start(VIGIL, "run", "-o", folder, "sh", "-c", script, env=NO_GRAPHS)
    vigil.stdout.readline()
    wait_until(lambda: has_seen_a_child(folder))
    os.kill(vigil.pid, signal.SIGSEGV)
    assert "the recorder crashed; the command runs on" in vigil.stderr.readline()
    os.kill(vigil.pid, signal.SIGTERM)
    finish(vigil, status=7)
    assert Result(0, "", "", folder).profile("wall.pprof").total() > 0


def test_a_stop_does_not_shorten_a_batch_of_datagrams():
    result = record(build("batches"), options="--cpu --engine ptrace --hz 999")
    assert result.out == "ok\n" and result.profile().total("sendmmsg", "main") > 0
