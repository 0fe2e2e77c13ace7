"""Python's frames, waits and objects. tests/slow runs these on every release."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support import (
    MIB,
    MS,
    NOBODY,
    ONE_CPU,
    ROOT,
    SCRATCH,
    VIGIL,
    WORKLOADS,
    Result,
    build,
    engine_option,
    fresh,
    near,
    record,
    run,
    start,
)

KNOWN = shutil.copy(WORKLOADS / "python/known.py", SCRATCH)
shutil.copy(ROOT / "python/vigil.py", SCRATCH)
SHARE = near(100 * MS, 0.25)
SPIN = """
import time
def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: sum(range(5000))
"""


def line_of(mark):
    with open(KNOWN, encoding="utf-8") as lines:
        return next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {mark}\n"))


def at_line(profile, mark, kind=None, **labels):
    column = profile.types.index(kind) if kind else -1
    place = (KNOWN, line_of(mark))
    samples = profile.matching(**labels)
    return sum(s.values[column] for s in samples if place in [(f.file, f.line) for f in s.frames])


@pytest.fixture(scope="module")
def python():
    return "/usr/bin/python3"


@pytest.fixture(scope="module")
def has_gil(python):
    return run(python, "-c", "import sys; print(sys.abiflags)").out.strip() != "t"


@pytest.fixture(scope="module")
def known(python):
    return record(python, KNOWN, "kill", under=NOBODY, status=-signal.SIGKILL)


@pytest.fixture(scope="module")
def cpu(known):
    return known.profile()


def test_frames_have_qualified_names_and_lines_and_no_plumbing(cpu):
    method = "Outer.Größe.method"
    wanted = ["spin", f"{method}.<locals>.inner", method, "entry"]
    for sample in cpu.matching("spin", method):
        assert sample.stack[sample.stack.index("spin") :][:4] == wanted
    assert at_line(cpu, "INNER") == SHARE
    assert at_line(cpu, "SPIN") > 0.7 * cpu.total("spin")
    assert not cpu.matching("_PyEval_EvalFrameDefault")
    assert cpu.total("[unknown Python frames]") < 0.03 * cpu.total()


def test_a_callback_stands_above_the_c_that_called_it(cpu):
    assert cpu.total("compare") == SHARE
    for sample in cpu.matching("compare"):
        between = sample.stack[sample.stack.index("compare") : sample.stack.index("sort_in_c")]
        assert any("qsort" in name for name in between)


@pytest.mark.parametrize("caller", ["generate", "coroutine", "recurse", "forked"])
def test_every_way_to_call_leads_back_to_the_entry(cpu, caller):
    assert cpu.total("spin", caller, "entry") == SHARE


def test_recursion_is_whole(cpu):
    assert {sample.stack.count("recurse") for sample in cpu.matching("spin", "recurse")} == {901}


def test_new_code_at_an_old_address_has_its_own_name(cpu):
    for callee, caller in (("spin_even", "even_"), ("spin_odd", "odd__")):
        callers = {s.stack[s.stack.index(callee) + 1] for s in cpu.matching(callee)}
        assert len(callers) > 5 and all(name.startswith(caller) for name in callers)


def test_waits_have_lines_and_the_gil_is_told_from_a_lock(known, has_gil):
    wall = known.profile("wall.pprof")
    assert at_line(wall, "NAP", state="sleep") == near(200 * MS, 0.25)
    assert wall.total("locked_out", state="lock") > 50 * MS
    assert (wall.total("rival", state="gil") > 0) == has_gil
    assert ("GIL" in known.err) == has_gil


def test_the_heap_has_small_objects_by_arena(known, has_gil):
    if not has_gil:
        pytest.skip("a free-threaded build keeps its objects in an allocator of its own")
    peak = known.profile("peak.pprof")
    assert at_line(peak, "BUFFER") == near(8 * MIB, 0.15)
    assert at_line(peak, "OBJECTS") == near(16 * MIB, 0.13)
    arenas = [s for s in peak.samples if "arena_bytes" in s.labels]
    assert sum(s.values[-1] for s in arenas) > 14 * MIB
    assert {int(s.labels["arena_bytes"]) for s in arenas} in ({MIB}, {MIB // 4})


def test_the_module_marks_phases_and_labels(cpu, python):
    assert cpu.total("spin", phase="first", tenant="7") == SHARE
    assert cpu.total("spin", tenant="7") == cpu.total("spin", phase="first")
    run(python, "-c", "import vigil\nwith vigil.phase('a'): vigil.label('b', 1)")


def test_the_summary_and_the_listing_lead_with_python(known):
    first_row = known.err.split("function\n")[1].splitlines()[0]
    assert "spin" in first_row and f"known.py:{line_of('SPIN')}" in first_row
    assert "debug" not in known.warnings
    assert "sum(range(5000))" in run(VIGIL, "list", "^spin$", known.folder).out


@pytest.mark.parametrize("allocator", ["", "malloc"])
def test_a_fixed_rate_counts_each_object_once(python, has_gil, allocator):
    script = """
import os
def small(slots, data):
    for i in slots: slots[i] = data[:31]
def large(slots, data):
    for i in slots: slots[i] = data[:967]
def freed(slots, data):
    for i in slots: data[:31]
kept = [dict.fromkeys(range(2000)) for _ in range(3)]
for function, slots in zip((small, large, freed), kept): function(slots, bytes(1000))
os._exit(0)
"""
    if not has_gil:
        pytest.skip("mimalloc holds the objects")
    result = record(
        python, "-Sc", script, options="--heap --heap-rate 1", env={"PYTHONMALLOC": allocator}
    )
    heap = result.profile("mem.pprof")
    assert heap.total("small", kind="inuse_space") == near(2000 * 64, 0.01)
    assert heap.total("large", kind="inuse_space") == near(2000 * 1000, 0.01)
    assert heap.total("freed", kind="alloc_objects") == near(2000, 0.01)
    assert heap.total("freed", kind="inuse_space") < 1000


@pytest.mark.parametrize("options", ["--interpreter", "--hz 999", "--engine ptrace"])
def test_other_options_keep_the_frames(python, options):
    under = ONE_CPU if "ptrace" in options else []
    result = record(python, "-Sc", SPIN + "spin()", options=f"--cpu {options}", under=under)
    profile = result.profile()
    assert profile.total("spin") == near(200 * MS, 0.15)
    assert bool(profile.matching("spin", "Py_BytesMain")) == (options == "--interpreter")


def test_namesakes_keep_their_rows_and_a_package_counts_for_its_caller(python):
    (package := fresh() / "site-packages").mkdir(parents=True)
    (package / "library.py").write_text(SPIN + "def work(): spin()\nspin()")
    (script := package.parent / "app.py").write_text(
        "import library\ndef work(): library.work()\nwork()"
    )
    result = record(python, "-S", script, options="--cpu", env={"PYTHONPATH": str(package)})
    profile = result.profile()
    assert profile.total("spin", "work (library.py)", "work") == near(200 * MS, 0.15)
    assert profile.total("spin", "<module library>") == near(200 * MS, 0.15)
    rows = result.err.split("function\n")[1].splitlines()[:2]
    assert sorted(row.split()[-1] for row in rows) == ["app.py:1", "app.py:2"]


def test_perf_is_told_what_it_lacks(python):
    result = record(python, "-Sc", SPIN + "spin()", options=f"--cpu {engine_option('perf')}")
    assert "no Python frames" in result.warnings and not result.profile().matching("spin")


def test_the_trampolines_for_perf_are_plumbing(python):
    script = SPIN + "import os, sys\nspin()\nprint(os.getpid())"
    result = record(python, "-X", "perf", "-Sc", script, options="--cpu")
    Path(f"/tmp/perf-{result.out.strip()}.map").unlink(missing_ok=True)
    assert result.profile().total("spin") == near(200 * MS, 0.15)
    assert not any("py::" in name for s in result.profile().matching("spin") for name in s.stack)


def test_attach(python):
    script = SPIN + "print(flush=True)\ndef nap(): time.sleep(0.1)\nwhile True: spin(); nap()"
    target, result = start(python, "-Sc", script), Result(0, "", "", fresh())
    try:
        target.stdout.readline()
        run(VIGIL, "attach", target.pid, "-d", "1.5", "-o", result.folder)
    finally:
        os.kill(target.pid, signal.SIGKILL)
        target.communicate()
    assert result.profile().total("spin") > 0.7 * result.profile().total() > 0
    assert result.profile("wall.pprof").total("nap", state="sleep") > 0


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_a_program_with_python_in_it_keeps_its_own_frames(linkage):
    flags = run("/usr/bin/python3-config", "--ldflags", "--embed").out.split()
    if linkage == "static":
        flags = [f"-l:lib{f[2:]}.a" if f.startswith("-lpython") else f for f in flags]
        flags += ["-no-pie", "-rdynamic", "-lz", "-lexpat", "-Wl,-S"]
    profile = record(build("python/host", *flags), options="--cpu").profile()
    assert profile.total("plugin") == near(200 * MS, 0.2)
    assert profile.total("host_work") == SHARE
    wanted = ["host_work", "plugin", "<module>", "run_script", "main"]
    for sample in profile.matching("host_work"):
        assert sample.stack[sample.stack.index("host_work") :][:5] == wanted


def test_an_unknown_version_gets_native_stacks_and_a_reason():
    result = record(build("python/future", "-rdynamic"), options="--cpu")
    assert "CPython 3.9 to" in result.warnings
    assert result.profile().total("_PyEval_EvalFrameDefault", "main") == SHARE
