"""`vigil diff --fail-over` gives no verdict on runs that cannot be compared."""

import functools
import gzip
import shutil

import pytest
from made_up import HEAP, pprof, ticks
from support import ROOT, VIGIL, build, fresh, near, record, run

WORK = "i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done"


@functools.cache
def ended_by(script, options=""):
    return record("sh", "-c", f"{WORK}; {script}", options=options, status=None).folder


def gate(*words, status=2):
    """Returns what it said on standard error."""
    result = run(VIGIL, "diff", "--fail-over", "100000%", *words, status=status)
    assert (result.out == "") == (status == 2)
    return result.err


def copied(folder):
    """The profile alone, as CI keeps it."""
    return shutil.copy(folder / "cpu.pprof", fresh(".pprof"))


def merged(*profiles):
    run(VIGIL, "merge", "-o", out := fresh(".pprof"), *profiles)
    return out


@pytest.mark.parametrize(
    "script, options, cause",
    [
        ("kill -ABRT $$", "", "killed by SIGABRT"),
        ("kill -KILL $$", "", "killed by SIGKILL"),
        ("sh -c 'kill -SEGV $$'; exit $?", "", "when SIGSEGV kills"),
        ("/no/such/program", "", "cannot run its command"),
        ("sleep 0.5", "-d 0.05", "cut short"),
    ],
)
def test_a_broken_run_is_refused_on_either_side_and_in_any_form(script, options, cause):
    good, bad = ended_by("true"), ended_by(script, options)
    assert cause in gate(good, bad)
    assert cause in gate(copied(bad), copied(good))
    assert cause in gate(bad, bad)
    assert cause in gate(merged(good, good), merged(good, bad))
    assert cause in run(VIGIL, "diff", good, bad).err


def test_endings_must_agree():
    good, failed = ended_by("true"), ended_by("exit 1")
    assert "status 0, but" in gate(copied(good), copied(failed))
    assert "and another exited with status 1" in gate(merged(good, good), merged(good, failed))
    assert gate(good, copied(good), status=0) == gate(failed, failed, status=0) == ""


def test_a_recording_without_an_end_is_refused():
    folder = shutil.copytree(ended_by("sleep 1.2"), fresh())
    [segment] = (folder / "recording").glob("*.segment")
    segment.write_bytes(segment.read_bytes()[:-1])
    run(VIGIL, "report", "-q", folder)
    assert "damaged" in gate(ended_by("true"), folder)


def test_ranges_must_be_equally_long():
    def part(start, end):
        whole = ended_by("sleep 1.2")
        run(VIGIL, "report", "-q", "--from", start, "--to", end, "-o", out := fresh(), whole)
        return out

    first = part("0.1", "0.5")
    gate("--wall", first, part("0.5", "0.9"), status=0)
    assert "covers 400 ms of a run" in gate("--wall", first, part("0.1", "0.2"))
    assert "only a range" in gate("--wall", ended_by("sleep 1.2"), first)


def test_a_released_profile_takes_its_ending_from_the_recording_beside_it():
    folder = shutil.copytree(ended_by("kill -ABRT $$"), fresh())
    path = folder / "cpu.pprof"
    path.write_bytes(gzip.decompress(path.read_bytes()).replace(b"#vigil ", b"#other "))
    assert "SIGABRT" in gate(ended_by("true"), folder)
    gate(ended_by("true"), copied(folder), status=0)


def test_a_released_recording_can_be_judged():
    shutil.copytree(ROOT / "tests/recordings/version-1", (folder := fresh()) / "recording")
    run(VIGIL, "report", "-q", folder)
    gate(folder, folder, status=0)


def test_merges_must_be_of_as_many_runs():
    one = pprof([("main", ticks(100))])
    four = merged(merged(one, one), merged(one, one))
    assert "adds up 4 runs or ranks" in gate(four, one)
    assert "adds up 2;" in gate(four, merged(one, one))
    gate(four, merged(one, one, one, one), status=0)


def test_a_heap_that_was_not_recorded_is_refused():
    seen = ended_by("true")
    unseen = record("sh", "-c", f"{build('job', '-static')} 30; true").folder
    for kind in ("--heap", "--peak"):
        assert "did not record the heap of job" in gate(kind, seen, unseen)
    assert "did not record the heap" in gate("--heap", seen, ended_by("true", "--no-agent"))


def test_one_run_a_side_gates_a_heap_by_its_measured_total():
    same, again, more = (
        record(build("churn"), count, options="--heap").folder for count in (50_000, 50_000, 60_000)
    )
    for kind in ("alloc_space", "alloc_objects"):
        words = (VIGIL, "diff", "--fail-over", "10%", "--heap", "-t", kind, same)
        assert "\nOK: " in run(*words, again).out
        assert "\nFAIL: " in run(*words, more, status=1).out


def test_a_profiles_blocks_add_up_to_their_count():
    result = record(build("churn"), 200_000, options="--heap --heap-rate 512KiB")
    counted = result.summary["heap"]["blocks"]
    assert result.profile("mem.pprof").total(kind="alloc_objects") == near(counted, 0.001)


def test_only_a_heap_may_come_to_nothing():
    kept, freed = (pprof([("main", [1, 8, n, 8 * n])], types=HEAP) for n in (1, 0))
    gate(kept, freed, status=0)
    assert "no samples" in gate(kept, pprof([], types=HEAP))
    assert "no samples" in gate(pprof([]), pprof([("main", ticks(100))]))


def parser(name, phase="load"):
    stacks = [f"main;{name}", f"main;{name};parse_line", "main;rest"]
    return pprof([(stack, ticks(300), {"phase": phase}) for stack in stacks])


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--focus", "^parse$"], "'^parse$' matches only in the old"),
        (["--focus", "read_input"], "matches only in the new"),
        (["--focus", "parse"], "matches parse only in the old"),
        (["--ignore", "read_input"], "--ignore matches only in the new"),
        (["--phase", "load"], "match only in the old"),
        (["--focus", "typo"], "nothing in either"),
    ],
)
def test_a_filter_must_match_on_both_sides(words, cause):
    assert cause in gate(*words, parser("parse"), parser("read_input", "read"))


def test_both_names_and_removed_callees_are_fine():
    gate("--focus", "^parse$|read_input", parser("parse"), parser("read_input"), status=0)
    gate("--focus", "parse", parser("parse"), pprof([("main;parse", ticks(300))]), status=0)
