"""Ranges of a recording, and --keep."""

import json
import time

import pytest
from pprof_file import Profile
from support import (
    MIB,
    MS,
    VIGIL,
    Result,
    build,
    finish,
    fresh,
    near,
    record,
    run,
    start,
    wait_until,
)


def report(folder, *options):
    output = fresh()
    result = run(VIGIL, "report", folder, "-o", output, *options, env={"TZ": "UTC"})
    result.folder = output
    return result


@pytest.fixture(scope="module")
def whole():
    return record(build("service"), 3, "fork", options="--heap-rate 4096")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_ranges_that_meet_add_up_to_the_whole(whole):
    bounds = [("--to", "1"), ("--from", "1", "--to", "2s"), ("--from", "2000ms")]
    parts = [report(whole.folder, *options) for options in bounds]
    for name, kind in (("cpu", "samples"), ("wall", "wall"), ("mem", "alloc_space")):
        totals = [part.profile(f"{name}.pprof").total(kind=kind) for part in parts]
        assert sum(totals) == whole.profile(f"{name}.pprof").total(kind=kind)
        assert all(totals)
    heap = parts[1].profile("mem.pprof")
    assert heap.duration == 1000 * MS
    assert (heap.total("cache", kind="alloc_space"), heap.total("cache")) == (0, 32 * MIB)
    assert heap.total("leak") == sum(
        part.profile("mem.pprof").total("leak", kind="alloc_space") for part in parts[:2]
    )
    assert parts[1].profile("peak.pprof").total("cache", phase="warm up") == 32 * MIB


def test_a_cut_phase_has_only_its_part(whole):
    part = report(whole.folder, "--from", "1", "--to", "2")
    line = (
        (part.folder / "phases.txt").read_text().split("BenchmarkSteady")[1].split("\n")[0].split()
    )
    values = dict(zip(line[2::2], map(int, line[1::2]), strict=True))
    assert values["ns/op"] == 1000 * MS
    assert values["B/op"] == part.profile("mem.pprof").total(kind="alloc_space")
    assert "WarmUp" not in (part.folder / "phases.txt").read_text()


def test_a_range_says_so_and_leaves_the_whole_alone(whole):
    before = contents(whole.folder)
    out = run(VIGIL, "report", whole.folder, "--from", "1", "--to", "2.5").out
    assert "from 1.00 s to 2.50 s" in out
    summary = json.loads((whole.folder / "range-1s-2.5s/summary.json").read_text())
    assert summary["range"] == {"from_ns": 1000 * MS, "to_ns": 2500 * MS}
    assert "only 1.00 s to 2.50 s" in summary["warnings"][0]
    assert "range" not in whole.summary
    refused = run(VIGIL, "report", whole.folder, "--to", "1", "-o", whole.folder, status=2)
    assert "holds a whole run" in refused.err
    assert contents(whole.folder) == before


def test_times_can_count_from_the_end_or_by_the_clock(whole):
    last = report(whole.folder, "--from", "-0.5").summary["range"]
    assert last["to_ns"] - last["from_ns"] == 500 * MS
    started = whole.summary["started_unix_ns"]
    second = started // 10**9 + 2
    for layout in ("%H:%M:%S", "%Y-%m-%dT%H:%M:%S"):
        part = report(whole.folder, "--from", time.strftime(layout, time.gmtime(second)))
        assert part.summary["range"]["from_ns"] == second * 10**9 - started


@pytest.mark.parametrize(
    ("options", "complaint"),
    [("--from soon", "takes a time"), ("--from 2 --to 1", "not before"), ("--from 1h", "outside")],
)
def test_a_bad_range_is_refused(whole, options, complaint):
    assert complaint in run(VIGIL, "report", whole.folder, *options.split(), status=2).err


def test_a_run_can_be_reported_while_it_drops_segments():
    folder = fresh()
    vigil = start(VIGIL, "run", "-o", folder, "--keep", "1s", build("service"), 600)
    try:
        wait_until((folder / "recording/000007.segment").exists)
        part = report(folder, "--from", "-1")
        run(VIGIL, "report", folder)
        so_far = Profile(folder / "mem.pprof")
    finally:
        vigil.terminate()
        finish(vigil, None)
    assert part.profile().total("serve") > 0
    assert part.profile("mem.pprof").total("cache") == so_far.total("cache") == 32 * MIB


def test_keep_drops_time_but_not_the_heap_or_its_totals():
    result = record(build("service"), 4, "fork", options="--keep 1s --heap-rate 4096")
    rounds, heap, kept = int(result.out), result.profile("mem.pprof"), result.summary["range"]
    length = kept["to_ns"] - kept["from_ns"]
    assert not (result.folder / "recording/000001.segment").exists()
    assert length >= 1000 * MS
    assert heap.total("cache", phase="warm up") == 32 * MIB
    assert heap.total("leak") == rounds * MIB
    for function in ("leak", "scratch", "in_child", "in_thread"):
        assert heap.total(function, kind="alloc_space") == rounds * MIB
    assert len(heap.matching("in_thread")) < rounds
    assert result.profile("peak.pprof").total("cache") == 32 * MIB
    assert 0 < result.profile().total("serve", phase="steady") < length / 2
    parent = result.profile().matching("serve")[0].labels["pid"]  # Its children are in main too.
    assert result.profile("wall.pprof").total("main", pid=parent) == near(length, 0.08)
    assert "--keep dropped the rest" in result.summary["warnings"][0]
    assert result.summary["user_ns"] + result.summary["system_ns"] >= rounds * 20 * MS
    assert "dropped" in run(VIGIL, "report", result.folder, "--to", "0.1", status=2).err


def test_segments_change_nothing_while_all_are_kept():
    result = record(build("service"), 2, "fork", options="--keep 8s --heap-rate 4096")
    assert len(list((result.folder / "recording").iterdir())) > 1
    assert "range" not in result.summary
    heap = result.profile("mem.pprof")
    for function in ("leak", "scratch", "in_child", "in_thread"):
        assert heap.total(function, kind="alloc_space") == int(result.out) * MIB
    assert all("pid" in sample.labels for sample in heap.samples)


def test_keep_bounds_the_size():
    folder = fresh()
    recording = folder / "recording"
    options = ["--keep", "128K", "--hz", "10000", "--wall-hz", "1000"]
    vigil = start(VIGIL, "run", "-o", folder, *options, build("service"), 600, "fork")
    try:
        wait_until((recording / "000002.segment").exists)
        wait_until(lambda: not (recording / "000002.segment").exists())
    finally:
        vigil.terminate()
        finish(vigil, None)
    assert sum(path.stat().st_size for path in recording.iterdir()) <= 128 << 10
    assert Result(0, "", "", folder).profile("mem.pprof").total("cache") == 32 * MIB


@pytest.mark.parametrize("bad", ["100", "10ms", "1K", "forever"])
def test_keep_needs_a_sensible_bound(bad):
    assert "--keep takes" in run(VIGIL, "run", "--keep", bad, "true", status=125).err
