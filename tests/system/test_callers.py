"""Stacks reach their root wherever the bytes can be had, and otherwise say why they do not."""

import functools

import pytest
from pprof_file import Profile
from solitude import alone
from support import MACHINE, MIB, MS, VIGIL, build, engine_option, fresh, near, record, run, start


@functools.cache
def far_callers(engine):
    # Each sample is a chance to prove the callers, and those before the first proof are cut.
    program, rate = build("far_callers"), " --hz 1999" * (engine == "perf")
    with alone():  # What perf did not copy is read a moment later, if the recorder has a CPU.
        return record(program, options=engine_option(engine) + rate)


def test_a_handler_on_its_own_stack_keeps_its_callers():
    result = far_callers("timer")
    assert result.profile().total("in_handler", "main") == near(100 * MS, 0.15)
    slept = result.profile("wall.pprof").total("in_handler", "main", state="sleep")
    assert slept == near(200 * MS, 0.2)
    assert result.profile("mem.pprof").total("in_handler", "main", kind="alloc_space") >= 8 * MIB


@pytest.mark.parametrize(("engine", "least"), [("timer", 1), ("perf", 0.7)])
def test_short_calls_with_large_frames_keep_their_callers(engine, least):
    profile = far_callers(engine).profile()
    for function, caller in {"large_a": "route_a", "large_b": "route_b", "huge": "route_b"}.items():
        assert profile.total(function, caller, "main") == profile.total(function, "main")
        assert profile.total(function, "main") >= least * profile.total(function) > 0


@pytest.mark.parametrize("flags", [(), ("-static",), ("-static", "-s")], ids=str)
def test_musl_has_whole_stacks(flags):
    result = record(build("spinners", *flags, compiler="musl-gcc"), options="--cpu --wall")
    for profile in (result.profile(), result.profile("wall.pprof")):
        assert len({s.labels["tid"] for s in profile.samples if len(s.stack) > 2}) == 2
        assert profile.total("[truncated]") == 0


def test_a_cut_stack_has_its_true_reason():
    deep = record(build("spinners"), "deep", options="--cpu")
    assert "cut at 1,024 frames" in deep.warnings
    narrow = build("narrow", "-m32")
    if run(narrow, status=None).status:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "cut in 32-bit code" in record(narrow, options="--cpu").warnings


def test_generated_code_without_a_frame_pointer_keeps_its_callers():
    profile = record(build("spinners"), "generated", options="--cpu").profile()
    assert profile.total("[anon]+0x0", "call_generated", "main") == near(100 * MS, 0.1)
    assert profile.total("[truncated]") == 0


@functools.cache
def frameless(*flags):
    if MACHINE != "x86_64":
        pytest.skip("its code is for x86-64")
    program = build("frameless", "-fno-omit-frame-pointer", "-fno-stack-clash-protection", *flags)
    return record(program, options=f"--cpu {engine_option('perf')}").profile()


@pytest.mark.parametrize(("caller", "depth"), [("nested", 2), ("dispatched", 1)])
def test_no_caller_of_generated_code_is_passed_over(caller, depth):
    expected = [*["[anon]+0x0"] * depth, caller, "main"]
    right = [s for s in frameless().samples if s.stack[: len(expected)] == expected]
    assert sum(s.values[-1] for s in right) == near(200 * MS, 0.15)


@pytest.mark.parametrize("flags", [[], ["-DAT_PAGE_START"]])
def test_perfs_copy_gets_past_a_page_that_was_never_touched(flags):
    """Only the samples of the recorder's first round or two come before it has filled the gap."""
    assert frameless(*flags).total("with_buffer", "untouched", "main") == near(600 * MS, 0.15)


@pytest.mark.parametrize("engine", ["timer", "perf"])
@pytest.mark.parametrize("how", ["remap", "copy"])
def test_code_that_was_moved_keeps_its_names(how, engine):
    profile = record(build("copied"), how, options=f"--cpu {engine_option(engine)}").profile()
    assert profile.total("stir", "work", "main") == near(200 * MS, 0.2)


def test_code_that_was_remapped_before_an_attach_keeps_its_names():
    with start(build("copied"), "remap", "long") as target:
        try:
            assert target.stdout.readline() == "ready\n"
            run(VIGIL, "attach", target.pid, "--cpu", "-d", "0.5", "-o", folder := fresh())
        finally:
            target.kill()
    profile = Profile(folder / "cpu.pprof")
    assert profile.total("stir", "work", "main") > 0.9 * profile.total("work") > 0
