"""Stacks of real programs are complete, in C, Go and JIT code."""

import os
import shutil

import pytest
from support import VIGIL, WORKLOADS, build, build_go, compiled, engine_option, fresh, record, run

ENTRIES = ("__libc_start_main", "start_thread", "_dl_start", "_dl_init")
GO_COMPILERS = os.environ.get("VIGIL_TEST_GO", "").split() or sorted(
    {os.path.realpath(go) for d in os.get_exec_path() if (go := shutil.which("go", path=d))}
)


def with_stacks(profile):
    return [s for s in profile.samples if s.stack[-1] not in ("[kernel]", "[unsampled]")]


def share(samples, condition):
    assert samples
    return sum(s.values[-1] for s in samples if condition(s)) / sum(s.values[-1] for s in samples)


def is_whole(sample):
    return "[truncated]" not in sample.stack


def cpu_samples(*command):
    return with_stacks(record(*command, options="--cpu").profile())


@pytest.mark.parametrize(
    "command",
    [
        ["sqlite3", ":memory:", (WORKLOADS / "query.sql").read_text().replace("ROWS", "100000")],
        ["sh", "-c", "seq 300000 | xz -T2 --block-size=1MiB > /dev/null"],
        ["/usr/bin/python3", "-c", "import json\nfor _ in range(800): json.dumps([{}] * 9999)"],
        [
            "sh",
            "-c",
            'for i in 1 2 3 4 5; do cc -O2 -c "$0" -o /dev/null; done',
            WORKLOADS / "hostile.c",
        ],
    ],
    ids=["sqlite3", "xz", "python3", "cc"],
)
def test_stripped_programs_without_frame_pointers_reach_their_entry(command):
    # One in 500 of the compiler's stacks is larger than perf copies, so 99% takes many samples.
    samples = with_stacks(record(*command, options="--cpu --hz 999").profile())
    assert share(samples, is_whole) >= 0.99
    assert share(samples, lambda s: any(f.startswith(ENTRIES) for f in s.stack[-4:])) >= 0.97


def go_program(go, *flags, cgo=False):
    return build_go("stacks.go", *["foreign.go"] * cgo, flags=flags, go=go, cgo=cgo)


@pytest.mark.parametrize("flags", ["-ldflags=", "-ldflags=-s -w", "-buildmode=pie"])
@pytest.mark.parametrize("go", GO_COMPILERS)
def test_go_has_names_lines_and_inlined_frames(go, flags):
    samples = cpu_samples(go_program(go, flags), "compute")
    expected = ["main.mix", "main.compute", "main.main", "runtime.main", "runtime.goexit"]
    assert share(samples, lambda s: s.stack == expected) > 0.8
    for sample in (s for s in samples if s.stack == expected):
        assert sample.frames[0].file == str(WORKLOADS / "go/stacks.go")
        assert sample.frames[0].line in (19, 20)
        assert sample.frames[1].line == 27


@pytest.mark.parametrize("go", GO_COMPILERS)
def test_go_stacks_cross_cgo(go):
    samples = cpu_samples(go_program(go, cgo=True), "cgo")
    in_c = [s for s in samples if s.stack[:2] == ["c_spin", "c_work"]]
    assert share(in_c, lambda s: {"main.foreign", "main.main"} <= set(s.stack)) > 0.95
    assert all("main.foreign" in s.stack or not is_whole(s) for s in in_c)


def test_javascript_is_named_and_leads_back_to_native_code():
    flags = ["--perf-basic-prof", "--no-logfile-per-isolate", "--logfile=+"]
    result = record("node", *flags, WORKLOADS / "jitted.js", options="--cpu")
    samples = with_stacks(result.profile())
    os.remove(f"/tmp/perf-{samples[0].labels['pid']}.map")
    assert share(samples, is_whole) >= 0.98
    hot = [s for s in samples if "hotLoop" in s.stack[0] or "outerCall" in s.stack[0]]
    assert len(hot) > 0 and all("uv_run" in s.stack for s in hot if is_whole(s))
    assert "--perf-basic-prof" not in result.warnings


def test_node_without_its_map_is_told_the_flag():
    assert "--perf-basic-prof" in record("node", WORKLOADS / "jitted.js", options="--cpu").warnings


def test_the_heap_of_node_is_not_taken_for_its_objects():
    script = (
        "kept = Array.from({length: 400}, () => Array(2e4).fill(0.5)); setTimeout(() => 0, 200)"
    )
    result = record("node", "-e", script, options="--heap")
    assert "This is malloc's alone" in result.err
    shutil.copytree(result.folder, copy := fresh())
    gate = run(VIGIL, "diff", "--peak", "--fail-over", "10%", result.folder, copy, status=2)
    assert "not the objects of JavaScript" in gate.err


@pytest.mark.parametrize("mode", ["clock", "allocate", "signal", "deep"])
@pytest.mark.parametrize("go", GO_COMPILERS)
def test_go_stacks_cross_to_the_goroutine(go, mode):
    samples = cpu_samples(go_program(go, "-ldflags=-s -w"), mode)
    assert share(samples, is_whole) >= 0.95
    in_main = [s for s in samples if "runtime.main" in s.stack]
    assert share(in_main, lambda s: {"main.main", f"main.{mode}"} <= set(s.stack)) > 0.9


def test_a_frame_larger_than_the_copy_keeps_its_callers():
    source = fresh(".c")
    source.write_text(
        f'#include "{WORKLOADS}/burn.h"\n'
        "static NAMED void work(void) { burn(600 * MS); }\n"
        "int main(void) { volatile char b[1 << 20]; b[0] = 0; work(); return b[0]; }\n"
    )
    in_work = [s for s in cpu_samples(build(source)) if "work" in s.stack]
    assert share(in_work, lambda s: "__libc_start_main" in s.stack) > 0.95


@pytest.mark.parametrize("engine", ["perf", "timer"])
def test_rust_stacks_are_complete(engine):
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    program = compiled("ordinary", "rustc", "-O", "-g", WORKLOADS / "ordinary.rs", "-o")
    samples = with_stacks(record(program, options=f"--cpu {engine_option(engine)}").profile())
    assert share(samples, is_whole) >= 0.995
    assert share(samples, lambda s: any(f.startswith(ENTRIES) for f in s.stack[-4:])) >= 0.99
    assert share(samples, lambda s: "ordinary::count_words" in s.stack) > 0.2


@pytest.mark.parametrize("go", GO_COMPILERS)
def test_the_go_compiler_has_complete_stacks(go):
    flags = f"-gcflags=-D={fresh()}"  # so that this package is not in the cache
    samples = cpu_samples(go, "build", flags, "-o", "/dev/null", "regexp/syntax")
    assert share(samples, lambda s: s.labels["process"] == "compile") > 0.3
    assert share(samples, is_whole) >= 0.97
