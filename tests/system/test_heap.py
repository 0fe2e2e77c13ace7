"""Heap profiles and resident memory."""

import re
import statistics

import pytest
from support import (
    HOSTS,
    MIB,
    NO_GRAPHS,
    VIGIL,
    WORKLOADS,
    Result,
    build,
    finish,
    fresh,
    host,
    near,
    perf_works,
    record,
    run,
    start,
)

EXACT = "--heap --heap-rate 1"
ALLOCATORS = ["libc.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]


def values(profile, function):
    """Allocated objects and bytes, then live objects and bytes."""
    return [profile.total(function, kind=kind) for kind in profile.types]


@pytest.mark.parametrize(("options", "slack"), [("--heap", 0.25), (EXACT, 0)])
def test_live_allocated_and_peak(options, slack):
    result = record(build("memory"), options=options)
    end, peak = result.profile("mem.pprof"), result.profile("peak.pprof")
    assert end.types == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert values(end, "keep_small") == near([524288, 64 * MIB] * 2, slack)
    assert values(end, "churn") == near([MIB, 1024 * MIB, 0, 0], slack)
    assert {sample.labels["bytes"] for sample in end.matching("keep_small")} == {128}
    assert (peak.total("spike"), end.total("spike")) == near((256 * MIB, 0), slack)
    assert peak.total("churn") == peak.total("grow") == 0
    heap = result.summary["heap"]
    assert heap["peak"]["bytes"] == peak.total()
    assert (heap["peak"]["standard_error"] > 0) == (slack > 0) == ("±" in result.err)
    assert (
        heap["peak_holders"][0]["function"] == "spike" and heap["churn"][0]["function"] == "churn"
    )


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_call_of_the_family_counts_once(allocator):
    result = record(build("blocks"), "family", options=EXACT, env={"LD_PRELOAD": allocator})
    profile = result.profile("mem.pprof")
    assert values(profile, "whole_family") == [9, 9000, 9, 9000]
    assert values(profile, "survives_failure") == [1, 3 * MIB, 1, 3 * MIB]
    assert values(profile, "first_size") == [1, 4 * MIB, 0, 0]
    assert values(profile, "later_sizes") == [2, 9 * MIB, 1, MIB]
    assert {sample.stack[0] for sample in profile.matching("whole_family")} == {"whole_family"}


def test_a_sampled_block_survives_a_failed_realloc():
    profile = record(build("blocks"), "family", options="--heap").profile("mem.pprof")
    assert (profile.total("survives_failure"), profile.total("first_size")) == (3 * MIB, 0)


def check_operators(result):
    profile = result.profile("mem.pprof")
    assert values(profile, "keep_all") == [6, 6144, 6, 6144]
    assert values(profile, "free_all") == [6, 6144, 0, 0]
    assert {sample.stack[0] for sample in profile.matching("free_all")} == {"free_all"}
    assert result.summary["heap"]["peak_holders"][0]["function"] == "fill_vector"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_new_and_delete_count_once_under_their_caller(allocator):
    throws = "mimalloc" not in allocator  # Debian's aborts, with or without Vigil.
    program = build("operators.cc", *["-DNO_FAILURE"] * (not throws), compiler="c++")
    result = record(program, options=EXACT, env={"LD_PRELOAD": allocator})
    assert result.out == "thrown\n" * throws
    check_operators(result)


@pytest.mark.parametrize("allocator", ALLOCATORS[:2])
def test_a_c_program_can_load_cxx_later(allocator):
    library = build("operators.cc", "-shared", "-fPIC", "-Wl,-z,nodelete", compiler="c++")
    result = record(
        build("unruly"), "plugins", library, options=EXACT, env={"LD_PRELOAD": allocator}
    )
    assert result.out == "thrown\nok\n"
    check_operators(result)


@pytest.mark.parametrize("flags", [["-no-pie", "-fno-pie"], ["-fno-plt", "-Wl,-z,now"]])
def test_an_allocators_operators_are_reached_however_the_program_is_linked(flags):
    program = build("operators.cc", *flags, "-ljemalloc", compiler="c++")
    check_operators(record(program, options=EXACT))


def test_a_plug_in_keeps_its_own_operators():
    flags = ["-shared", "-fPIC", "-DOWN_OPERATORS", "-static-libstdc++", "-Wl,-z,nodelete"]
    command = [build("unruly"), "plugins", build("operators.cc", *flags, compiler="c++")]
    assert record(*command).out == run(*command).out
    assert "own\nthrown" in run(*command).out


@pytest.mark.parametrize("options", ["--heap", "--heap --heap-rate 512KiB"])
def test_mixed_sizes_at_one_site_are_estimated_without_bias(options):
    runs = [record(build("blocks"), "mixed_sizes", options=f"-q {options}") for _ in range(12)]
    estimates = [values(result.profile("mem.pprof"), "mixed_sizes") for result in runs]
    assert statistics.mean(e[0] for e in estimates) == near(2000064, 0.13)
    assert statistics.mean(e[1] for e in estimates) == near(64 * MIB + 64000000, 0.07)


def test_a_child_counts_only_its_own_blocks_and_ended_ones_leave_the_peak():
    result = record(build("blocks"), "forks", options=EXACT)
    end, peak = result.profile("mem.pprof"), result.profile("peak.pprof")
    assert (end.total("in_parent"), end.total("in_child")) == (8 * MIB, 32 * MIB)
    assert (peak.total("in_parent"), peak.total("in_child")) == (8 * MIB, 16 * MIB)
    assert re.search(
        r"live at the end: 16.0 MiB in blocks, 16.0 MiB in blocks, 8.00 MiB", result.err
    )


def test_a_child_that_is_found_before_its_fork_is_read_has_its_stacks():
    # While a process has no agent, such as this static one, /proc is scanned all the time.
    script = f"{build('blocks')} brief_forks | {build('timed', '-static')} cat"
    result = record("sh", "-c", script, options=EXACT)
    assert result.profile("mem.pprof").total("in_child", "main") == 1000 * 16 * MIB


@pytest.mark.parametrize(("options", "slack"), [("--heap --heap-rate 4096", 0.05), (EXACT, 0)])
def test_addresses_reused_across_threads_leave_nothing_behind(options, slack):
    profile = record(build("blocks"), "trade", options=options).profile("mem.pprof")
    assert values(profile, "trade") == near([199996, 199996 * 2000, 0, 0], slack)


def test_only_steady_growth_is_called_growing():
    result = record(build("blocks"), "leak", options="--heap --heap-rate 32KiB")
    heap = result.summary["heap"]
    assert [row["function"] for row in heap["likely_leaks"]] == ["drip"]
    assert [row["function"] for row in heap["churn"]] == ["scratch"]
    assert heap["end_holders"][0]["function"] == "set_up"
    assert re.search(r"growing.*drip", result.err) and "--leaks" in result.err
    assert "xmalloc" not in result.err


def test_what_libc_allocates_is_blamed_on_its_caller():
    heap = record(build("blocks"), "caption", options="--heap --heap-rate 1").summary["heap"]
    assert heap["end_holders"][0]["function"] == "make_caption"


def test_resident_memory_is_explained():
    result = record(build("blocks"), "pool", options="--heap")
    resident = result.summary["processes"][0]["resident"]
    assert resident["heap_bytes"] == near(16 * MIB, 0.05)
    assert resident["own_mapping_bytes"] == near(48 * MIB, 0.05)
    assert resident["other_bytes"] < 4 * MIB
    pool, reservation = resident["own_mappings"]
    assert (pool["function"], pool["mapped_bytes"]) == ("make_pool", 64 * MIB)
    assert (reservation["function"], reservation["resident_bytes"]) == ("reserve", 0)


def test_a_killed_program_shows_who_held_the_memory():
    result = record(build("blocks"), "gorge", status=-9)
    for name in ("mem.pprof", "peak.pprof"):
        assert result.profile(name).total("gorge") == near(200 * MIB, 0.1)


@pytest.mark.parametrize("flags", [["-static"], ["-l:libjemalloc_pic.a", "-lm"]])
def test_an_allocator_out_of_sight_is_admitted(flags):
    result = record(build("blocks", *flags), "pool", options="--heap")
    assert "heap is not profiled" in result.warnings and "not recorded, because" in result.err
    assert result.summary["processes"][0]["resident"]["bytes"] > 64 * MIB


@pytest.mark.parametrize("where", HOSTS[:2])
@pytest.mark.parametrize("flags", [["-static"], ["-l:libjemalloc_pic.a", "-lm"]])
def test_page_faults_stand_in_for_an_allocator_out_of_sight(flags, where):
    if not perf_works(where):
        pytest.skip("this host refuses perf events")
    result = record(build("blocks", *flags), "late_pool", options="--heap", under=host(where))
    assert result.profile("touched.pprof").total("make_pool") == near(48 * MIB, 0.1)
    assert re.search(r"Faults.*\n.*make_pool", result.err)


def test_an_ordinary_user_s_attach_has_page_faults_and_no_peak_from_before():
    if not perf_works(user := "unprivileged"):
        pytest.skip("this host refuses perf events")
    script = """import time
len(b"x" * (200 << 20))
print(flush=True)
while True:
    len(b"y" * (33 << 20))
    time.sleep(0.05)"""
    patient = start(*host(user), "/usr/bin/python3", "-c", script)
    try:
        patient.stdout.readline()
        options = ["-d", "0.5", "-q", "-o", folder := fresh()]
        run(*host(user), VIGIL, "attach", patient.pid, *options, env=NO_GRAPHS)
    finally:
        patient.kill()
        finish(patient, status=-9)
    result = Result(0, "", "", folder)
    assert result.profile("touched.pprof").total() > 16 * MIB
    assert result.summary["processes"][0]["resident"]["highest_bytes"] < 100 * MIB


def test_growth_is_seen_beside_a_large_block_from_the_same_place():
    heap = record(build("blocks"), "hidden_growth", options="--heap").summary["heap"]
    (row,) = heap["likely_leaks"]
    assert row["growth"]["bytes"] == near(200 * 100000, 0.25)


def test_each_block_has_its_own_stack_when_only_changes_are_sent():
    profile = record(build("blocks"), "depths", options=EXACT).profile("mem.pprof")
    assert profile.total("descend", kind="alloc_objects") == 60000
    for sample in profile.matching("descend"):
        assert sample.stack.count("descend") == sample.labels["bytes"] - 999
        assert "[truncated]" not in sample.stack


REAL_PROGRAMS = {
    "c": ["sqlite3", ":memory:", (WORKLOADS / "query.sql").read_text().replace("ROWS", "2000")],
    "c++": ["cmake", "--help-command-list"],
}


@pytest.mark.parametrize("language", REAL_PROGRAMS)
def test_exact_mode_agrees_with_valgrind(language):
    command = REAL_PROGRAMS[language]
    report = run("valgrind", "--undef-value-errors=no", *command).err.replace(",", "")
    blocks, size = map(int, re.search(r"(\d+) allocs \d+ frees (\d+) bytes", report).groups())
    profile = record(*command, options=EXACT).profile("mem.pprof")
    assert profile.total(kind="alloc_objects") == near(blocks, 0.01)
    assert profile.total(kind="alloc_space") == near(size, 0.01)


def test_a_heap_that_was_never_measured_does_not_read_as_empty():
    result = record("true", options="--no-agent")
    assert "agent" in result.summary["heap"]["not_recorded"] and "not recorded" in result.err
    for command in ("top", "flame"):
        refused = run(VIGIL, command, "--heap", result.folder, status=2)
        assert refused.out == "" and "not recorded" in refused.err and "agent" in refused.err
    assert "not_recorded" not in record("true").summary["heap"]
