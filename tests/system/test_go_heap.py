"""Go's heap, collections and mutexes, read from outside; and the Go package."""

import functools
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from pprof_file import Profile
from support import (
    HOSTS,
    IS_ROOT,
    MIB,
    MS,
    NO_GRAPHS,
    NOBODY,
    ROOT,
    VIGIL,
    WORKLOADS,
    Result,
    build_go,
    finish,
    fresh,
    host,
    near,
    record,
    run,
    start,
    wait_until,
)
from test_stacks import GO_COMPILERS

EACH_GO = pytest.mark.parametrize("go", GO_COMPILERS)
GO = next(iter(GO_COMPILERS), "go")
EXACT = "--heap --heap-rate 1"
WITH_VIGIL = {"PATH": f"{VIGIL.parent}:{NO_GRAPHS['PATH']}"}


def known(go=GO):
    return build_go("heap.go", flags=("-ldflags=-s -w",), go=go)


def allocated(profile, *functions):
    return profile.total(*functions, kind="alloc_space")


@EACH_GO
def test_a_stripped_program_has_its_heap_collections_and_mutexes(go):
    # On a busy machine the collector lags, and with the usual GOGC garbage can top the spike.
    result = record(known(go), env={"GOGC": "25"})
    end, peak = result.profile("mem.pprof"), result.profile("peak.pprof")
    # These are shares of exact totals, and the default rate gives each a standard error of 3%.
    assert end.total("main.keep", "main.main", gc="survived") == near(64 * MIB, 0.15)
    assert allocated(end, "main.churn") == near(512 * MIB, 0.15)
    assert end.total("main.spike") + end.total("main.churn") == 0
    assert peak.total("main.spike") == near(128 * MIB, 0.15)
    # The totals are the runtime's own counts.
    assert end.total() == near(90 * MIB, 0.01) and peak.total() == near(216 * MIB, 0.01)
    assert allocated(end) == near(730 * MIB, 0.002)
    assert "survived a collection" in " ".join(result.err.split())
    assert not result.summary["heap"]["likely_leaks"] and "Faults" not in result.err
    collector = result.summary["collector"]
    assert collector["collections"] >= 8 and "collections" in result.err
    assert 0 < collector["longest_pause_ns"] < collector["pauses_ns"] < result.summary["elapsed_ns"]
    assert collector["cpu_ns"] <= result.profile().total() - result.profile().total("main.keep") / 2
    # Garbage varies from run to run, so one run a side cannot clear a peak.
    shutil.copytree(result.folder, copy := fresh())
    gate = run(VIGIL, "diff", "--peak", "--fail-over", "30%", result.folder, copy)
    assert "cannot tell" in gate.out and "includes garbage" in gate.out
    blame = result.profile("blame.pprof")
    waited = result.profile("wall.pprof").total("main.waitMutex")
    assert 170 * MS < blame.total("main.holdMutex", cause="mutex") < 1.15 * max(waited, 200 * MS)


@pytest.mark.parametrize(
    ("ending", "status", "where"),
    [
        *(("kill", -9, where) for where in HOSTS),
        ("return", 0, "no-perf"),
        ("exit", 3, "unprivileged"),
        ("fatal", 1, "plain"),
        ("panic", 2, "no-perf"),
    ],
)
def test_the_last_allocation_is_there_after_any_ending(ending, status, where):
    options = "--heap-rate 1" if where == "no-perf" else EXACT  # beside the ptrace engine
    result = record(known(), ending, "quick", options=options, under=host(where), status=status)
    profile = result.profile("mem.pprof")
    assert allocated(profile, "main.keep") == near(64 * MIB, 0.001)
    assert profile.total("main.late") == near(2 * MIB, 0.01)
    assert "refused" not in result.warnings.replace("perf events are refused", "")


def by_stack(profile):
    sums = Counter()
    for sample in profile.matching("main.various"):
        places = [(frame.file, frame.line) for frame in sample.frames]
        stack = tuple(places[: sample.stack.index("main.various") + 1])
        for kind, value in zip(profile.types, sample.values, strict=True):
            sums[kind, stack] += value
    return +sums


@EACH_GO
def test_every_record_equals_that_of_runtime_pprof(go):
    ours = record(build_go("busy.go", go=go), "compare", theirs := fresh(), options=EXACT)
    ours, theirs = by_stack(ours.profile("mem.pprof")), by_stack(Profile(theirs))
    assert len(theirs) > 60
    # The runtime may collect again while it writes its profile.
    assert {key: n for key, n in ours.items() if key[0].startswith("alloc")} == {
        key: n for key, n in theirs.items() if key[0].startswith("alloc")
    }
    live = [sum(n for key, n in sums.items() if key[0] == "inuse_space") for sums in (ours, theirs)]
    assert live[0] == near(live[1], 0.01)


def tracers(pid):
    texts = [(task / "status").read_text() for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum("TracerPid:\t0\n" not in text for text in texts)


def test_attach_has_the_earlier_heap_as_unsampled_and_puts_the_rates_back():
    target = start(build_go("busy.go"), "hold")
    try:
        assert target.stdout.readline() == "0 0\n"
        for _ in range(2):  # The second finds the samples of the first.
            run(VIGIL, "attach", target.pid, "-d", "0.7", "-o", folder := fresh(), env=NO_GRAPHS)
            profile = Result(0, "", "", folder).profile("mem.pprof")
            rounds = profile.duration / (10 * MS)
            assert 30 * MIB < profile.total("[unsampled]") <= profile.total() < 100 * MIB
            assert 0 < allocated(profile, "main.goOn") < 1.14 * rounds * MIB
            assert not tracers(target.pid)
        rates = iter(target.stdout.readline, "")
        assert any(line != "0 0\n" for line in rates) and "0 0\n" in rates
    finally:
        target.kill()
    finish(target, status=-9)


def test_a_held_program_stops_and_goes_on_and_is_soon_let_go():
    vigil = start(VIGIL, "run", "-o", fresh(), "--", build_go("busy.go"), "hold", env=NO_GRAPHS)
    try:
        vigil.stdout.readline()
        children = Path(f"/proc/{vigil.pid}/task/{vigil.pid}/children").read_text().split()
        (pid,) = (int(p) for p in children if Path(f"/proc/{p}/comm").read_text() == "busy\n")
        assert tracers(pid) <= 1

        def states():
            tasks = Path(f"/proc/{pid}/task").iterdir()
            return {(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks}

        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: states() <= {"T", "t"})
        os.killpg(vigil.pid, signal.SIGCONT)
        wait_until(lambda: not states() & {"T", "t"} and not tracers(pid))
    finally:
        vigil.terminate()
    finish(vigil, status=-signal.SIGTERM)


@pytest.mark.skipif(not IS_ROOT, reason="only root can make a setuid program")
def test_a_setuid_program_keeps_its_rights_and_a_change_of_group_reaches_every_thread():
    shutil.copy(build_go("rights.go"), program := fresh())
    assert record(program, "setgid").out == "0 12345\n"
    program.chmod(0o4755)
    assert record(program, "print", under=NOBODY).out.split()[0] == "0"


def test_a_child_and_a_cgo_program_have_both_heaps():
    program = build_go("both_heaps.go", cgo=True)
    for command in ([program], ["sh", "-c", '"$0"; true', program]):
        profile = record(*command).profile("mem.pprof")
        assert profile.total("keep_in_c") == near(16 * MIB, 0.1)
        assert profile.total("main.keepInGo") == near(32 * MIB, 0.1)
        assert profile.total() == near(48 * MIB, 0.05)


@functools.cache
def phased(go=GO):
    (module := fresh()).mkdir()
    shutil.copy(WORKLOADS / "go/phased.go", module)
    (module / "go.mod").write_text(
        f"module phased\ngo 1.18\nrequire vigil v0.0.0\nreplace vigil => {ROOT / 'go'}\n"
    )
    run(go, "build", cwd=module, env={"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"})
    return module / "phased"


def check_phases(folder, command="phased"):
    lines = (folder / "phases.txt").read_text()
    counts = re.findall(r"^Benchmark(\w+) .*?(\d+) B/op\t(\d+) allocs/op", lines, re.M)
    churn = next(int(size) for name, size, _ in counts if name == "Churn")
    assert churn == near(64 * MIB, 0.001)
    briefs = Counter(count[1:] for count in counts if count[0] == "Brief")
    assert briefs.total() == 1000 and briefs["96", "1"] > 950
    live = Profile(folder / f"phases/{command}_BenchmarkChurn.memprof")
    assert live.total("main.keep") == near(32 * MIB, 0.1) and live.total("main.churn") == 0
    burnt = Profile(folder / f"phases/{command}_BenchmarkBurn.cpuprof").total("main.burn")
    assert burnt == near(200 * MS, 0.2)


@pytest.mark.parametrize(("ending", "where"), [("return", "no-perf"), ("fatal", "plain")])
@EACH_GO
def test_the_package_writes_each_phase_however_it_ends(go, ending, where):
    env = {**WITH_VIGIL, "OUT": str(folder := fresh())}
    # The recorder has its standard error until the files are written.
    result = run(*host(where), phased(go), ending, env=env, status=int(ending == "fatal"))
    assert f"memory profiling disabled, {folder}/mem.pprof" in result.err
    check_phases(folder)


def test_the_package_joins_a_run():
    result = record("sh", "-c", '"$0" return; true', phased(), env={"OUT": str(own := fresh())})
    assert not own.exists()
    check_phases(result.folder, "sh")


def test_the_package_obeys_its_flags_and_does_without_vigil():
    assert run(phased(), "return", "-memprof=false", env=WITH_VIGIL).err == ""
    run(phased(), "return", "-cpuprof", "-profdir", folder := fresh(), env=WITH_VIGIL)
    assert {path.name for path in folder.glob("*.pprof")} == {"cpu.pprof"}
    alone = run(phased(), "return", "-cpuprof", env={"PATH": "/nowhere"})
    assert alone.err == "vigil: not profiling: there is no vigil on the PATH\n" and alone.out
