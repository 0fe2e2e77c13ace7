"""vigil.h: a program that profiles itself, phases and labels."""

import re
import shutil
from pathlib import Path

import pytest
from pprof_file import Profile
from support import (
    IS_ROOT,
    LIBRARY,
    MIB,
    MS,
    NO_GRAPHS,
    NOBODY,
    ROOT,
    SCRATCH,
    VIGIL,
    build,
    finish,
    fresh,
    host,
    near,
    record,
    run,
    start,
    wait_until,
)  # fmt: skip

BOTH_ENGINES = pytest.mark.parametrize("where", ["plain", "no-perf"])


def selfie(mode, *options, where="plain"):
    folder = fresh()
    result = run(*host(where), build("selfie", *LIBRARY), mode, folder, *options, env=NO_GRAPHS)
    assert result.out.endswith("ok\n")
    result.folder = folder
    return result


def benchmarks(folder):
    """The lines of phases.txt, as (name, {unit: value})."""
    rows = [line.split() for line in (folder / "phases.txt").read_text().splitlines()]
    assert all(row[1] == "1" for row in rows)
    return [(row[0], dict(zip(row[3::2], map(int, row[2::2]), strict=True))) for row in rows]


@BOTH_ENGINES
def test_the_program_gets_two_lines_a_profile_and_nothing_else(where):
    result = selfie("unobtrusive", where=where)
    assert result.profile().total("work", "main") == near(300 * MS, 0.1)
    assert result.profile().total() < 340 * MS and result.profile().total("unseen") == 0
    lines = result.err.splitlines()
    assert (
        len(lines) == 6 and lines[0] == f"vigil: cpu profiling enabled, {result.folder}/cpu.pprof"
    )
    samples = result.profile().total(kind="samples")
    assert (
        lines[3] == f"vigil: cpu profiling disabled, {result.folder}/cpu.pprof ({samples} samples)"
    )


@BOTH_ENGINES
def test_threads_that_were_already_running_are_profiled(where):
    result = selfie("earlier_thread", "-q --heap-rate 1", where=where)
    assert result.err == ""
    assert result.profile().total("work", "work_when_told") == near(300 * MS, 0.1)
    assert result.profile("mem.pprof").total("hold_memory") == 64 * MIB


def test_an_earlier_thread_that_blocks_everything_receives_nothing():
    assert selfie("signal_thread", "--engine timer").profile().total() >= 50 * MS


def test_every_thread_that_stops_it_finds_the_files():
    assert selfie("stop_together").profile().total("work") == near(300 * MS, 0.1)


def test_the_timers_of_one_recording_do_not_sample_for_the_next():
    result = selfie("change_engine")
    assert len(result.summary["processes"][0]["engines"]) == 1
    assert result.profile().total("work") == near(200 * MS, 0.15)


@BOTH_ENGINES
def test_start_and_stop_can_repeat(where):
    folder = selfie("repeat", where=where).folder
    for place, rounds in ((folder, 3), (folder / "previous", 2)):
        assert Profile(place / "cpu.pprof").total("work") == near(rounds * 100 * MS, 0.15)
        assert benchmarks(place)[0][1]["allocs/op"] == rounds * 1000


@BOTH_ENGINES
def test_children_join_the_recording(where):
    result = selfie("children", "--heap-rate 1", where=where)
    assert result.profile().total("work") == near(300 * MS, 0.15)
    assert result.profile("mem.pprof").total("hold_memory") == 64 * MIB


@pytest.mark.parametrize(
    ("folder", "options", "error"),
    [
        ("/proc/none", "", "ENOENT"),
        ("", "--hz=nine", "EINVAL"),
        ("", "stray", "EINVAL"),
        ("", "--help", "EINVAL"),
    ],
)
def test_a_failure_is_an_error_and_one_line(folder, options, error):
    result = run(build("selfie", *LIBRARY), "failure", folder or fresh(), options)
    assert result.out == f"{error}\nok\n" and len(result.err.splitlines()) == 1


def test_an_unknown_option_leads_to_help_that_exists():
    result = run(build("selfie", *LIBRARY), "failure", fresh(), "--nonsense")
    assert "see `vigil run --help`" in result.err


@BOTH_ENGINES
@pytest.mark.parametrize("mode", ["daemon", "daemon_by_exit"])
def test_a_daemon_is_told_about_wait_and_the_last_phase_keeps_its_heap(mode, where):
    result = selfie(mode, "--heap-rate 1", where=where)
    assert "1 process lives on" in result.err and "--wait" in result.err
    assert benchmarks(result.folder)[0][1]["live-B"] == 64 * MIB
    waited = selfie(mode, "--wait", where=where)
    wait_until((waited.folder / "summary.txt").exists)
    assert waited.profile().total("work") == near(300 * MS, 0.1)


def test_whoever_starts_a_daemon_does_not_wait_for_its_recorder():
    (gate := fresh()).touch()
    script = f"(while [ -e {gate} ]; do sleep 0.02; done) >/dev/null 2>&1 &"
    env = {"LD_PRELOAD": f"{SCRATCH}/lib/libvigil.so", **NO_GRAPHS}
    try:
        finish(
            start("bash", "-c", script, env={**env, "VIGIL_OPTIONS": f"--wait -o {gate}.out"}),
            patience=20,
        )
        assert not Path(f"{gate}.out/summary.txt").exists()
    finally:
        gate.unlink()
    wait_until(Path(f"{gate}.out/summary.txt").exists)


@pytest.mark.parametrize("options", ["", "--wait"])
def test_an_exit_is_reported_as_the_end_and_waits_for_the_files(options):
    folder = fresh()
    # The recorder shares the program's standard error, so a pipe would be waited for too.
    script = f'VIGIL_OPTIONS="{options} -o $1" "$0" plain >/dev/null 2>&1 && cat "$1/summary.txt"'
    summary = run("sh", "-c", script, build("selfie", *LIBRARY), folder).out
    assert "selfie ended after" in summary and "lives on" not in summary


def test_loading_it_too_late_to_see_malloc_is_said():
    # Debian's python3 is not position-independent and takes malloc's address, so it has a stub.
    folder = fresh()
    script = f"import ctypes; ctypes.CDLL('{SCRATCH}/lib/libvigil.so').vigil_start(b'{folder}', 0)"
    run("/usr/bin/python3", "-c", script)
    assert "heap is not profiled" in (folder / "summary.txt").read_text()
    preloaded = record("/usr/bin/python3", "-c", "kept = bytes(20 << 20)")
    assert "heap is not profiled" not in preloaded.warnings
    assert preloaded.profile("peak.pprof").total() > 20 * MIB


def test_a_missing_recorder_or_a_second_start_is_one_line():
    lonely = fresh()
    shutil.copytree(SCRATCH / "lib", lonely / "a/b/lib")
    result = run(
        build("selfie", *LIBRARY), "failure", fresh(), env={"LD_LIBRARY_PATH": f"{lonely}/a/b/lib"}
    )
    assert (
        result.out == "ENOENT\nok\n" and result.err.count("\n") == 1 and "bin/vigil" in result.err
    )
    assert selfie("twice", "-q").err.count("\n") == 1


@pytest.mark.parametrize("mode", ["stop", "return", "die"])
def test_each_phase_gets_its_files_and_its_line(mode):
    folder = fresh()
    # The recorder holds standard error to its end.
    run(build("phases", *LIBRARY), mode, folder, env=NO_GRAPHS)
    solve = Profile(folder / "phases/phases_BenchmarkSolve.cpuprof")
    assert solve.total("solve") == near(800 * MS, 0.05) and solve.total("load_input") == 0
    for name, size in (("LoadInput", 64), ("Solve", 64), ("CleanUp", 0)):
        live = Profile(folder / f"phases/phases_Benchmark{name}.memprof")
        assert live.total("load_input") == near(size * MIB, 0.1)
    rows = dict(benchmarks(folder))
    solving = rows["BenchmarkSolve"]
    assert list(solving) == ["ns/op", "B/op", "allocs/op", "live-B", "peak-B", "cpu-ns/op"]
    assert (solving["B/op"], solving["allocs/op"]) == (1000000, 1000)
    assert solving["cpu-ns/op"] == near(800 * MS, 0.05)
    assert (rows["BenchmarkCleanUp"]["live-B"], rows["BenchmarkCleanUp"]["peak-B"]) == near(
        (0, 64 * MIB), 0.1
    )
    assert rows.pop("BenchmarkTotalTime")["ns/op"] == sum(row["ns/op"] for row in rows.values())


def test_under_vigil_run_the_calls_join_its_recording():
    unused = fresh()
    result = record(build("phases", *LIBRARY), "stop", unused)
    assert not unused.exists() and "profiling enabled" not in result.err
    assert re.search(r"solve .* 977 KiB +1,000 .* burn\n", result.err)
    wall = Profile(result.folder / "phases/phases_BenchmarkSolve.wallprof")
    assert wall.total() == near(dict(benchmarks(result.folder))["BenchmarkSolve"]["ns/op"], 0.001)


def test_flags_choose_the_profiles():
    program, unused, chosen = build("phases", *LIBRARY), fresh(), fresh()
    assert run(program, "flags", unused).err == "" and not unused.exists()
    run(program, "flags", unused, "--wallprof", f"-profdir={chosen}", "-memprof")
    assert sorted(path.name for path in chosen.glob("*.pprof")) == [
        "blame.pprof",
        "mem.pprof",
        "peak.pprof",
        "wall.pprof",
    ]
    assert (chosen / "wall.flame.svg").exists() and not unused.exists()


def test_the_environment_can_start_it():
    folder = fresh()
    variables = {"VIGIL_OPTIONS": f"--cpu -o {folder}", "LD_PRELOAD": f"{SCRATCH}/lib/libvigil.so"}
    result = run("sh", "-c", f"{build('unruly')} work; true", env=variables)
    assert result.err.count("enabled") == 1
    assert Profile(folder / "cpu.pprof").total("work") == near(300 * MS, 0.1)


def test_a_shell_from_system_joins_the_recording_that_the_environment_started():
    folder = fresh()
    variables = {
        "VIGIL_OPTIONS": f"--heap-rate 1 -o {folder}",
        "LD_PRELOAD": f"{SCRATCH}/lib/libvigil.so",
    }
    script = f"import os; os.system('{build('selfie', *LIBRARY)} plain; true')"
    result = run("/usr/bin/python3", "-c", script, env=variables)
    assert len(result.err.splitlines()) == 6
    assert Profile(folder / "mem.pprof").total("hold_memory") == 64 * MIB


def test_the_recorder_looks_in_the_programs_debug_folders():
    program, folder, root = fresh(), fresh(), fresh()
    whole = build("selfie", *LIBRARY, "-Wl,--build-id=0xabcdef0123456789")
    (root / ".build-id/ab").mkdir(parents=True)
    run("objcopy", "--only-keep-debug", whole, root / ".build-id/ab/cdef0123456789.debug")
    run("strip", "-o", program, whole)
    run(program, "plain", env={"VIGIL_OPTIONS": f"-o {folder}", "VIGIL_DEBUG_DIRS": str(root)})
    assert Profile(folder / "cpu.pprof").total("work") == near(150 * MS, 0.15)


@pytest.mark.skipif(not IS_ROOT, reason="it needs a setuid program")
def test_a_setuid_program_ignores_the_environment():
    program, folder = fresh(), fresh()
    shutil.copy(build("selfie", *LIBRARY), program)
    program.chmod(0o4755)
    if run("findmnt", "-no", "OPTIONS", "-T", program).out.count("nosuid"):
        pytest.skip("the temporary folder is mounted nosuid")
    assert run(*NOBODY, "env", f"VIGIL_OPTIONS=-o {folder}", program, "plain").err == ""
    assert not folder.exists()


@BOTH_ENGINES
def test_labels_tag_one_threads_samples(where):
    result = selfie("labels", "--heap-rate 1", where=where)
    cpu = result.profile()
    for tenant in ("a<b", "c"):
        assert cpu.total("work", tenant=tenant, **{"user.pid": "not mine"}) == near(200 * MS, 0.1)
        assert cpu.total("unseen", tenant=tenant) == 0 < cpu.total("unseen")
    assert result.profile("mem.pprof").total("hold_memory", job="hold") == 64 * MIB
    assert result.profile("wall.pprof").total(job="hold", state="sleep") > 150 * MS


def test_phase_names_follow_go_and_stay_in_the_folder():
    result = selfie("phase_names")
    rows = benchmarks(result.folder)
    names = ["FooBar", "../up", "Été", "Bad\ufffd_[31m", "FooBar", "Threaded", "TotalTime"]
    assert [name for name, _ in rows] == [f"Benchmark{name}" for name in names]
    assert [row["allocs/op"] for _, row in rows[:5]] == [1, 2, 3, 4, 5]
    assert 700 <= rows[5][1]["allocs/op"] <= 702
    assert (
        len(list(result.folder.glob("phases/*")))
        == 5 * 3
        == len(list(result.folder.rglob("*.*prof"))) - 5
    )
    assert Profile(result.folder / "phases/selfie_BenchmarkFooBar.cpuprof").total() == near(
        200 * MS, 0.1
    )
    assert result.profile().total("allocate_in_thread", phase="threaded") == near(100 * MS, 0.15)
    assert {"phase" in sample.labels for sample in result.profile().matching("unseen")} == {False}


def test_many_phases_do_not_flood_the_folder():
    result = selfie("many_phases")
    rows = benchmarks(result.folder)
    assert len(rows) == 100001 and all(row["B/op"] == 100 for _, row in rows[:-2])
    assert len(list(result.folder.glob("phases/*"))) == 64 * 3 and "longest" in result.warnings


def test_a_script_marks_phases_for_the_whole_tree():
    work = f"{build('unruly')} work"
    script = f"{VIGIL} phase first; {work}; {VIGIL} phase 'and second'; {work}; {work}"
    script += f"; {VIGIL} phase; {work}"
    result = record("sh", "-c", script)
    assert result.profile().total("work", phase="first") == near(300 * MS, 0.1)
    assert result.profile().total("work", phase="and second") == near(600 * MS, 0.1)
    assert benchmarks(result.folder)[1][1]["B/op"] == near(128 * MIB, 0.01)
    assert run(VIGIL, "phase", "outside").err == ""


def test_the_examples_work_and_markers_need_no_library():
    requests = build(
        ROOT / "examples/requests.cc", "-Wall", "-Wextra", "-Werror", "-pedantic", compiler="c++"
    )
    assert "libvigil" not in run("ldd", requests).out and run(requests).err == ""
    profile = record(requests).profile()
    assert profile.total(phase="serve", tenant="large") > profile.total(tenant="small") > 0
    folder = fresh()
    phased = build(
        ROOT / "examples/phased.c", "-std=c99", "-pedantic", "-Wall", "-Werror", *LIBRARY
    )
    run(phased, "-cpuprof", "-memprof", "-profdir", folder)
    assert benchmarks(folder)[0][1]["allocs/op"] == 1000000
    source = fresh(".c")
    source.write_text(
        '#define VIGIL_MARKERS_ONLY\n#include <vigil.h>\nint main(void) { vigil_phase("x"); }\n'
    )
    assert (
        run(build(source, "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-no-pie")).err
        == ""
    )
