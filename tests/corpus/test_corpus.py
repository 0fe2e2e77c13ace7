"""Real programs behave under Vigil as they do alone, and get a sensible profile."""

import functools
import os
import re
from pathlib import Path

import pytest
from pprof_file import Profile
from runs import run_program
from support import MS, NOBODY, fresh, perf_works, run

NO_STACK = {"[kernel]", "[unsampled]", "[lost]"}
LEAST_COMPLETE = 0.9


@functools.cache
def alone(program, where):
    outcome = run_program(program, where)
    statuses = {outcome.seen["status"], outcome.seen.get("client", [0])[0]}
    assert statuses == {0}, f"it fails alone: {str(outcome.seen)[-2000:]}\n{outcome.log}"
    return outcome


def time_of(samples):
    return sum(sample.values[-1] for sample in samples)


def test_program(program, where, record_property):
    if program.needs_namespaces and run(*NOBODY, "unshare", "-Ur", "true", status=None).status:
        pytest.skip("this host has no user namespaces")
    expected = alone(program, "plain" if where == "plain" else "unprivileged")
    outcome = run_program(program, where, folder := fresh())
    print(outcome.log)
    for part in {**expected.seen, **outcome.seen}:
        # pytest would take minutes to compare megabytes of output.
        is_same = outcome.seen.get(part) == expected.seen.get(part)
        assert is_same, first_difference(part, expected.seen.get(part), outcome.seen.get(part))

    print((folder / "summary.txt").read_text())
    cpu = Profile(folder / "cpu.pprof")
    if "PerfMapAtExit" in program.command:
        Path(f"/tmp/perf-{cpu.samples[0].labels['pid']}.map").unlink()
    with_stack = [s for s in cpu.samples if s.stack[-1] not in NO_STACK]
    total, placed = cpu.total(), time_of(with_stack)
    complete = time_of(s for s in with_stack if "[truncated]" not in s.stack)
    figures = {
        "seconds": total / 1e9,
        "placed": placed / total,
        "complete": complete / (placed or 1),
    }
    for name, value in {"program": program.name, "where": where, **figures}.items():
        record_property(name, value)

    # The kernel gives each of its two figures in whole hundredths of a second.
    used = outcome.user + outcome.system
    assert total == pytest.approx(used, abs=used / 20 + 30 * MS)
    if program.needs_perf and not perf_works(where):
        assert "`--engine ptrace` takes that risk" in (folder / "summary.txt").read_text()
        return
    # perf hides system time from an ordinary user, and the kernel only estimates the split.
    assert placed > outcome.user / 2 - 30 * MS
    assert complete >= LEAST_COMPLETE * placed
    busy = [s for s in with_stack if any(re.search(program.busy_in, f) for f in s.stack)]
    assert time_of(busy) > placed / 5, f"too little of the time is under {program.busy_in}"
    paths = {";".join(reversed(s.stack)) for s in busy if "[truncated]" not in s.stack}
    assert [path for path in paths if not re.search(program.called_by, path)] == []
    assert Profile(folder / "wall.pprof").total() > total / 2
    assert not program.has_heap or Profile(folder / "mem.pprof").total(kind="alloc_space") > 0


def first_difference(part, before, after):
    before, after = str(before), str(after)
    start = max(len(os.path.commonprefix([before, after])) - 100, 0)
    return (
        f"{part} differs\nalone:       {before[start : start + 600]!r}"
        f"\nunder Vigil: {after[start : start + 600]!r}"
    )
