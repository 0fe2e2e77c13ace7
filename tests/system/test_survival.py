"""Never empty and never in the way: every ending and every kind of program, on every host."""

import pytest
from solitude import alone
from support import (
    HOSTS,
    MIB,
    MS,
    ONE_CPU,
    build,
    host,
    near,
    output_alone,
    perf_works,
    record,
    run,
)

ENDINGS = {
    "return": 7, "exit": 7, "_exit": 7, "syscall": 7, "quick_exit": 7, "thread_exit": 7,
    "pthread_exit": 0, "exec": 0, "abort": -6, "segv": -11, "stack_overflow": -11,
    "sigterm": -15, "sigint": -2, "sigkill": -9,
}  # fmt: skip
HOSTILE = [
    "own_sigprof",
    "block_all",
    "reset_handlers",
    "sigwait",
    "eintr",
    "close_fds",
    "chdir",
    "daemon",
    "fork_storm",
    "exec_child",
    "dlopen_loop",
    "small_stack",
    "deep",
    "swapcontext",
    "unshare",
    "seccomp",
]
WITNESSES = [
    "errno",
    "own_handler",
    "own_sigwait",
    "inheritance",
    "alternate_stack",
    "full_stack",
    "own_counter",
    "belongings",
    "restored_masks",
    "masked_handler",
    "small_spawn",
]
# These race with the samples, so they get more of them.
RACES = ("eintr", "fork_storm", "dlopen_loop")
# The loader's own blocks leave `hold_memory` an estimate, which takes more samples.
HOSTILE_OPTIONS = {"daemon": "--wait", "dlopen_loop": "--heap-rate 32KiB"}


def check_heap_and_files(result):
    heap = result.profile("mem.pprof")
    assert heap.total("hold_memory", kind="alloc_space") == near(64 * MIB, 0.1)
    assert heap.total("hold_memory", kind="inuse_space") == near(64 * MIB, 0.1)
    assert all(path.stat().st_size for path in result.folder.rglob("*"))


@pytest.mark.parametrize("where", HOSTS)
@pytest.mark.parametrize("mode", ENDINGS)
def test_every_ending_leaves_the_profiles(mode, where):
    program = build("exits", "-DWORK_MS=200")
    result = record(program, mode, under=host(where), status=ENDINGS[mode])
    assert result.out == f"ending by {mode}\n"
    assert result.profile().total("before_exit") == near(200 * MS, 0.1)
    check_heap_and_files(result)
    if mode in ("abort", "segv"):
        assert f"SIG{'ABRT' if mode == 'abort' else 'SEGV'}" in result.err
        assert "before_exit < main" in result.err


@pytest.mark.parametrize("where", HOSTS)
@pytest.mark.parametrize("mode", HOSTILE)
def test_hostile_programs_are_undisturbed_and_profiled(mode, where):
    work = 500 if mode in RACES else 250
    program, options = build("hostile", f"-DWORK_MS={work}"), HOSTILE_OPTIONS.get(mode, "")
    result = record(program, mode, options=options, under=host(where), status=None)
    if result.status == 77:
        pytest.skip(result.out)
    assert (result.status, result.out) == (0, "ok\n")
    assert result.profile().total("work") == near(work * MS, 0.15)
    check_heap_and_files(result)


@pytest.mark.parametrize("where", HOSTS)
def test_thousands_of_brief_threads_are_undisturbed_and_profiled(where):
    program = build("hostile", "-DWORK_MS=1000")
    with alone():  # A busy machine starts threads just after a tick, so timers miss some of them.
        result = record(program, "many_threads", under=host(where))
    assert result.out == "ok\n"
    check_heap_and_files(result)
    assert result.profile().total("work") == near(1000 * MS, 0.25)


@pytest.mark.parametrize("where", ["plain", "no-perf"])
def test_a_silent_timer_is_noticed_and_the_next_engine_takes_over(where):
    result = record(build("hostile"), "raw_reset", options="--cpu", under=host(where))
    assert result.out == "ok\n"
    assert result.profile().total() == near(500 * MS, 0.05)
    # The kernel takes up to some tens of milliseconds to open its first perf event.
    assert result.profile().total("work") > (360 if perf_works(where) else 400) * MS
    assert f"{'perf' if perf_works(where) else 'ptrace'} took over" in result.warnings


def test_exiting_threads_interrupt_nobody():
    assert record(build("hostile"), "eintr_churn", under=host("no-perf")).out == "ok\n"


def test_ptrace_restarts_what_it_interrupts():
    result = record(build("hostile"), "eintr", options="--engine ptrace")
    assert result.out == "ok\n" and "ptrace" in result.warnings
    assert result.profile().total("work") == near(500 * MS, 0.15)


@pytest.mark.parametrize("engine", ["auto", "timer", "ptrace"])
@pytest.mark.parametrize("mode", WITNESSES)
def test_the_program_observes_what_it_would_alone(mode, engine):
    program = build("witness", "-lm")
    # ptrace takes no sample while the recorder is late.
    under = ONE_CPU if engine == "ptrace" else []
    result = record(program, mode, options=f"--engine {engine}", under=under)
    assert result.out == output_alone(program, mode) != ""
    assert result.profile().total("work") == near(200 * MS, 0.15)


@pytest.mark.parametrize(
    ("mode", "arrivals"),
    [
        ("raise", "1 at once, 1"),
        ("pthread_kill", "1"),
        ("tgkill", "1"),
        ("stream", "0"),
        ("blocked", "0"),
        ("waited", "0"),
        ("signalfd", "0"),
        ("ended", "old 1, new 0, 0"),
    ],
)
def test_a_timer_neither_drops_nor_doubles_a_signal_to_one_thread(mode, arrivals):
    program = build("directed")
    result = record(program, mode, options="--engine timer")
    assert result.out == run(program, mode).out == arrivals + "\n"


@pytest.mark.parametrize("given", [[], ["LD_PRELOAD=libm.so.6"]])
def test_the_auxiliary_vector_still_follows_a_cleaned_environment(given):
    command = ["env", "-i", *given, build("witness", "-lm"), "auxiliary_vector"]
    assert record(*command).out == run(*command).out != ""
