"""The heap's totals and its peak are measured, whatever the samples say."""

import re

import pytest
from support import LIBRARY, MIB, build, near, record


def levels(mode, allocator="", **how):
    result = record(
        build("levels", *LIBRARY), mode, options="-q --heap", env={"LD_PRELOAD": allocator}, **how
    )
    return result, [int(word) for word in result.out.split()]


@pytest.mark.parametrize(
    ("mode", "allocator"),
    [
        *((mode, "") for mode in ("steady", "spike", "threads", "killed", "small_blocks")),
        ("steady", "libjemalloc.so.2"),
        ("steady", "libtcmalloc_minimal.so.4"),
        ("steady", "libmimalloc.so.2"),
    ],
)
def test_totals_are_within_two_percent(mode, allocator):
    result, truth = levels(mode, allocator, status=-9 if mode == "killed" else 0)
    heap, end = result.summary["heap"], result.profile("mem.pprof")
    at_end = result.summary["processes"][0]["heap_at_end"]["bytes"]
    told = [heap["peak"]["bytes"], at_end, heap["allocated"]["bytes"]]
    assert told == near(truth, 0.02)
    shared = [result.profile("peak.pprof").total(), end.total(), end.total(kind="alloc_space")]
    assert shared == told


def test_each_phase_has_its_own_live_heap_and_peak():
    result, _ = levels("phases")
    table = (result.folder / "phases.txt").read_text()
    for name, live, peak in (("Grow", 3e6, 3e6), ("Shrink", 3e5, 3e6), ("Stay", 3e5, 3e5)):
        told = re.search(rf"Benchmark{name}\b.*?(\d+) live-B.*?(\d+) peak-B", table).groups()
        assert [int(figure) for figure in told] == near([live, peak], 0.02)
        assert result.profile(f"phases/levels_Benchmark{name}.memprof").total() == int(told[0])


def test_what_a_child_frees_of_its_parents_is_not_taken_from_its_own():
    result, _ = levels("fork")
    parent, child = (process["heap_at_end"] for process in result.summary["processes"])
    assert parent["bytes"] == near(2 * MIB, 0.02)
    assert abs(child["bytes"] - 16 * MIB) <= 2.1 * MIB + 4 * child["standard_error"]


@pytest.mark.parametrize(
    "flags",
    [
        ["-DJEMALLOC", "-ljemalloc"],
        ["-DTCMALLOC", "-l:libtcmalloc_minimal.so.4"],
        ["-DMIMALLOC", "-l:libmimalloc.so.2"],
        ["-shared", "-fPIC"],
        ["-shared", "-fPIC", "-Wl,-z,now"],
    ],
    ids=" ".join,
)
def test_calls_that_pass_the_preload_by_are_counted(flags):
    built = build("own_calls", *flags)
    command = [build("own_calls"), built] if "-shared" in flags else [built]
    profile = record(*command, options="-q --heap --heap-rate 1").profile("mem.pprof")
    assert profile.total("held") == 3000 and profile.total("held", kind="alloc_objects") == 5
    assert profile.total("released") == profile.total("handed_over") == 0
    assert profile.total("released", kind="alloc_space") >= 2000


@pytest.mark.parametrize("rate", ["", "--heap-rate 1"])
@pytest.mark.parametrize("way", ["reset", "destroy"])
def test_the_blocks_of_an_arena_go_with_it(way, rate):
    result = record(build("arenas", "-ljemalloc"), way, options=f"-q --heap {rate}")
    profile = result.profile("mem.pprof")
    assert profile.total("fill_doomed") == 0
    assert profile.total("fill_doomed", kind="alloc_space") > 16 * MIB
    assert profile.total("fill_lasting") == 16 * MIB
    assert profile.total() == near(16 * MIB, 0.02)
    assert result.summary["heap"]["peak"]["bytes"] == near(48 * MIB, 0.02)


def test_moving_part_of_a_mapping_keeps_the_rest():
    result = record(build("blocks"), "remap", options="-q --heap")
    (pool,) = result.summary["processes"][0]["resident"]["own_mappings"]
    assert (pool["mapped_bytes"], pool["resident_bytes"]) == near((72 * MIB, 48 * MIB), 0.02)
