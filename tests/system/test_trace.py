"""The Chrome trace of a recording, read as Perfetto reads it."""

import collections
import functools
import gzip
import json

import pytest
from support import MIB, MS, VIGIL, build, fresh, record, run

HOSTILE = 'a"\\\n</script>\x1b'


@functools.cache
def staged(options="--heap-rate 1"):
    return record(build("staged"), HOSTILE, options=options)


def trace_of(result, *options):
    converted = run(VIGIL, "convert", result.folder, "--to", "trace", *options)
    return json.loads(converted.out)["traceEvents"], converted.err


def slices_of(events):
    """Each slice with the names of those around it. Fails unless every track's slices nest."""
    tracks = collections.defaultdict(list)
    for event in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
        around = tracks[event["pid"], event["tid"]]
        while around and around[-1][0] <= start:
            around.pop()
        assert start >= 0 and length >= 0
        assert not around or start + length <= around[-1][0], f"{event} outlasts its caller"
        around.append((start + length, event["name"]))
        yield event["cat"], tuple(name for _, name in around), length


def total(events, category, *ending):
    return sum(
        length
        for kind, path, length in slices_of(events)
        if kind == category and path[-len(ending) :] == ending
    )


def test_stacks_nest_and_add_up_to_the_wall_profile():
    events, _ = trace_of(staged())
    wall = staged().profile("wall.pprof")
    for name in ("main", "load", "solve", "assist", "rest"):
        assert total(events, "stack", name) == pytest.approx(wall.total(name), rel=0.002)
    recursion = ("main", "descend", "descend", "descend", "solve")
    assert total(events, "stack", *recursion) == total(events, "stack", "solve")


def test_threads_have_their_names_and_states():
    events, _ = trace_of(staged())
    names = [e["args"]["name"] for e in events if e["name"] == "thread_name"]
    assert {"staged", HOSTILE, "Phases"} <= set(names)
    assert total(events, "state", "running") == pytest.approx(800 * MS, rel=0.1)
    assert total(events, "state", "sleep") == pytest.approx(300 * MS, rel=0.1)


def test_without_a_wall_profile_stacks_are_cpu_time():
    # Threads on one CPU trade samples, each worth a period; 10% of 200 ms needs a short one.
    result = staged("--cpu --hz 999")
    events, _ = trace_of(result)
    cpu = result.profile()
    for name, spent in (("load", 200), ("solve", 400), ("assist", 200)):
        assert total(events, "stack", name) == pytest.approx(cpu.total(name), rel=0.002)
        assert total(events, "stack", name) == pytest.approx(spent * MS, rel=0.1)


def test_phases_and_counters():
    events, _ = trace_of(staged())
    for phase in staged().summary["phases"]:
        assert total(events, "phase", phase["name"]) == pytest.approx(phase["elapsed_ns"], abs=2000)
    heap = [e["args"]["bytes"] for e in events if e["ph"] == "C" and e["name"] == "Heap"]
    assert max(heap) == pytest.approx(48 * MIB, rel=0.01)
    assert any(size == pytest.approx(16 * MIB, rel=0.01) for size in heap)
    assert any(e["name"] == "Resident" and e["args"]["bytes"] > 0 for e in events)


def test_slices_nest_through_exec_and_many_processes():
    script = "for i in 1 2 3 4 5 6; do sleep 0.05 & done; wait; exec sleep 0.05"
    events, _ = trace_of(record("sh", "-c", script))
    assert total(events, "state", "sleep") >= 7 * 40 * MS
    assert len({e["pid"] for e in events if e["ph"] == "X"}) == 7


def test_past_the_limit_the_longest_slices_stay_with_their_callers():
    whole = sorted(slices_of(trace_of(staged())[0]), key=lambda found: -found[2])
    events, warning = trace_of(staged(), "--max-slices", "12")
    kept = list(slices_of(events))
    assert set(kept) <= set(whole)
    assert sorted(length for *_, length in kept) == sorted(length for *_, length in whole[:12])
    assert f"leaves out {len(whole) - 12:,} slices" in warning


@pytest.mark.parametrize(("suffix", "unpack"), [(".json", bytes), (".json.gz", gzip.decompress)])
def test_the_name_chooses_the_format(suffix, unpack):
    path = fresh(suffix)
    run(VIGIL, "convert", staged().folder, "-o", path)
    assert json.loads(unpack(path.read_bytes()))["traceEvents"] == trace_of(staged())[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cpu.pprof", [], "needs a run's recording"),
        (".", ["--phase", "load"], "shows the whole run"),
        (".", ["--max-slices", "0"], "from 1 to"),
    ],
)
def test_what_cannot_be_traced_is_refused(name, options, message):
    path = fresh(".json")
    result = run(VIGIL, "convert", staged().folder / name, "-o", path, *options, status=2)
    assert message in result.err and not path.exists()


def test_gpu_operations_lie_on_their_stream():
    result = record(build("gpu/kernels", "-lOpenCL"), options="--gpu")
    events, _ = trace_of(result)
    for kernel, calls in (("stir", 20), ("scale", 5)):
        assert sum(e["name"] == kernel for e in events) == calls
        assert total(events, "gpu", kernel) == result.profile("gpu.pprof").total(kernel)
    assert any(e.get("args", {}).get("name", "").startswith("GPU stream") for e in events)
