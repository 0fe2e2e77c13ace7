"""libvigil-gperftools.so in the place of gperftools."""

import re

import pytest
from pprof_file import Profile
from support import (
    IS_ROOT,
    MIB,
    MS,
    NOBODY,
    SCRATCH,
    build,
    fresh,
    record,
    run,
    short_split,
    wait_until,
)

LIB = SCRATCH / "lib"
PRELOAD = {"LD_PRELOAD": str(LIB / "libvigil-gperftools.so")}
BURN = pytest.approx(300 * MS, rel=0.2)


def user():
    return build("gperftools_user", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lvigil-gperftools")


@pytest.fixture
def folder():
    path = fresh()
    path.mkdir()
    path.chmod(0o777)
    return path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def in_use(path, *functions):
    return round(Profile(path).total(*functions, kind="inuse_space") / MIB)


def allocated(path, *functions):
    return round(Profile(path).total(*functions, kind="alloc_space") / MIB)


@pytest.mark.parametrize("engine", ["perf", "timer"])
def test_a_preloaded_library_writes_only_its_files(folder, engine):
    locked = [build("no_perf")] if engine == "timer" else []
    variables = [f"{name}={value}" for name, value in PRELOAD.items()]
    result = run(*locked, "env", *variables, "CPUPROFILE=cpu", "HEAPPROFILE=heap", short_split(),
                 cwd=folder, env={"TMPDIR": str(folder)})  # fmt: skip
    assert names(folder) == ["cpu", "heap.0001.heap"]
    profile = Profile(folder / "cpu")
    assert profile.total("heavy") == pytest.approx(300 * MS, rel=0.1)
    assert profile.period == pytest.approx(10 * MS, rel=0.03)
    assert "PROFILE: interrupts/evictions/bytes" in result.err
    assert "heavy" in run("go", "tool", "pprof", "-top", folder / "cpu").out


@pytest.mark.parametrize("theirs", ["-lprofiler", "-ltcmalloc_and_profiler"])
def test_preloaded_over_gperftools_it_writes_under_the_same_names(folder, theirs):
    program = short_split("-Wl,--no-as-needed", theirs)
    run(program, cwd=folder, env={**PRELOAD, "CPUPROFILE": "cpu", "HEAPPROFILE": "heap"})
    assert names(folder) == ["cpu", "heap.0001.heap"]
    assert Profile(folder / "cpu").total("heavy") == pytest.approx(300 * MS, rel=0.1)


def test_a_preloaded_library_sees_malloc(folder):
    run("python3", "-c", "import os; b = bytes(40 << 20); os._exit(0)",
        env={**PRELOAD, "HEAPPROFILE": f"{folder}/h", "PATH": "/usr/bin"})  # fmt: skip
    assert in_use(folder / "h.0001.heap", "<module>") == 40


def check_cpu_calls(folder, result):
    assert result.out == "0101111"
    assert "/nonexistent/folder/file" in result.err
    assert names(folder) == ["p.a", "p.b"]
    for name, inside, other in (("p.a", "first", "second"), ("p.b", "second", "first")):
        profile = Profile(folder / name)
        assert profile.total(inside) == BURN
        assert profile.total(other) == profile.total("outside") == 0


def test_the_cpu_calls_bound_each_profile(folder):
    check_cpu_calls(folder, run(user(), "cpu", folder / "p"))


def test_under_vigil_run_both_get_their_files(folder):
    result = record(user(), "cpu", folder / "p")
    check_cpu_calls(folder, result)
    assert result.profile().total("outside") == pytest.approx(600 * MS, rel=0.15)


@pytest.mark.parametrize("how", [run, record])
def test_heap_dumps_hold_what_came_after_the_start(folder, how):
    result = how(user(), "heap", folder / "h")
    both, one, restarted = (folder / f"h.000{n}.heap" for n in (1, 2, 3))
    assert (in_use(both, "kept"), in_use(both, "freed"), in_use(both)) == (10, 20, 30)
    assert (in_use(one), allocated(one)) == (10, 30)
    assert (in_use(restarted), allocated(restarted)) == (30, 30)
    assert f"Dumping heap profile to {both} (both, 30 MB in use)" in result.err
    assert Profile(folder / "h.cpu").total("first") == BURN
    (folder / "text").write_text(result.out)
    top = run("go", "tool", "pprof", "-top", "-unit=MB", folder / "text").out
    assert re.search(r"10MB .* kept", top)


def test_each_interval_dumps_the_heap_of_its_moment(folder):
    (folder / "h.0009.heap").write_bytes((record("true").folder / "mem.pprof").read_bytes())
    (folder / "h.0002.heap").write_text("mine")
    (folder / "h.notes.heap").touch()
    run(user(), "grow", env={"HEAPPROFILE": f"{folder}/h"})
    assert names(folder) == [f"h.000{n}.heap" for n in (1, 2, 3, 4, 5)] + ["h.notes.heap"]
    assert (folder / "h.0002.heap").read_text() == "mine"
    assert [in_use(folder / f"h.000{n}.heap") for n in (1, 3, 4, 5)] == [100, 200, 300, 350]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [1050, 2100, 2500]),
        ({"HEAP_PROFILE_ALLOCATION_INTERVAL": "0"}, [2500]),
        ({"HEAP_PROFILE_DEALLOCATION_INTERVAL": str(1000 * MIB)}, [1000, 2000, 2500]),
    ],
)
def test_churn_is_dumped_by_its_intervals(folder, variables, expected):
    run(user(), "churn", env={"HEAPPROFILE": f"{folder}/h", **variables})
    assert [allocated(folder / name) for name in names(folder)] == expected


def test_the_files_are_whole_after_a_kill(folder):
    run(user(), "kill", status=-9, cwd=folder, env={"CPUPROFILE": "c", "HEAPPROFILE": "h"})
    assert names(folder) == ["c", "h.0001.heap"]
    assert Profile(folder / "c").total("first") == BURN
    assert in_use(folder / "h.0001.heap", "kept") == 10


def test_a_signal_toggles_the_cpu_profile(folder):
    run(user(), "signal", env={"CPUPROFILE": f"{folder}/c", "CPUPROFILESIGNAL": "12"})
    assert names(folder) == ["c.0", "c.1"]
    for name, inside in (("c.0", "first"), ("c.1", "second")):
        assert Profile(folder / name).total(inside) == BURN
        assert Profile(folder / name).total("outside") == 0


def test_a_signal_dumps_the_heap(folder):
    run(user(), "signal", env={"HEAPPROFILE": f"{folder}/h", "HEAPPROFILESIGNAL": "12"})
    assert [in_use(folder / name) for name in names(folder)] == [10, 20, 30, 40, 40]


def test_real_time_shows_a_sleep_at_the_frequency_asked(folder):
    variables = {"CPUPROFILE_REALTIME": "1", "CPUPROFILE_FREQUENCY": "250"}
    run(user(), "sleep", env={"CPUPROFILE": f"{folder}/c", **variables})
    profile = Profile(folder / "c")
    assert profile.period == 4 * MS
    assert 400 * MS < profile.total("main", state="sleep") <= profile.duration


def test_children_add_their_pid(folder):
    script = f"{user()} burn & echo $!; wait; true"
    child = run("sh", "-c", script, env={**PRELOAD, "CPUPROFILE": f"{folder}/c"}).out.strip()
    assert names(folder) == ["c", f"c_{child}"]
    assert Profile(folder / f"c_{child}").total("first") == BURN
    assert Profile(folder / "c").total("first") == 0


def test_a_daemon_outlives_its_parents_profile(folder):
    child = run(user(), "daemon", cwd=folder, env={"CPUPROFILE": "c", "HEAPPROFILE": "h"}).out
    assert Profile(folder / "c").total("first") == BURN
    wait_until((folder / f"h_{child}.0001.heap").exists)
    assert Profile(folder / f"c_{child}").total("second") == BURN
    assert in_use(folder / f"h_{child}.0001.heap", "kept") == 10


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"PMIX_RANK": "3", "PMI_RANK": "9"}, r"c\.rank-3"),
        ({"SLURM_JOB_ID": "77", "SLURM_PROCID": "5"}, r"c\.slurmid-5"),
        ({"OMPI_HOME": "/"}, r"c_\d+"),
        ({"PMI_RANK": "9"}, r"c\.rank-9"),
        ({"CPUPROFILE": "\udce3"}, r"c_\d+"),  # "c" with an older parent's mark
        ({"CPUPROFILE": "été"}, "été"),
    ],
)
def test_ranks_and_marks_name_the_file(folder, variables, name):
    run("true", cwd=folder, env={**PRELOAD, "CPUPROFILE": "c", **variables})
    assert re.fullmatch(name, *names(folder))


def test_variables_given_to_vigil_run_are_for_its_command(folder):
    result = record(user(), "grow", env={**PRELOAD, "HEAPPROFILE": f"{folder}/h"})
    assert in_use(folder / names(folder)[-1]) == 350
    assert names(folder)[0] == "h.0001.heap"
    assert allocated(result.folder / "mem.pprof", "kept") == 350


def test_a_kind_that_the_run_lacks_is_refused_in_one_line(folder):
    result = record(user(), "grow", options="--cpu -q", env={"HEAPPROFILE": f"{folder}/h"})
    assert (names(folder), result.err.count("\n")) == ([], 1)
    assert "lacks --heap" in result.err


def test_loading_it_too_late_to_see_malloc_is_said(folder):
    script = f"import ctypes; ctypes.CDLL('{PRELOAD['LD_PRELOAD']}').HeapProfilerStart(b'h')"
    assert "will be empty" in run("/usr/bin/python3", "-c", script, cwd=folder).err
    assert "will be empty" not in run(user(), "grow", env={"HEAPPROFILE": f"{folder}/h"}).err


def test_dumps_by_time_and_an_exact_heap(folder):
    env = {**PRELOAD, "HEAPPROFILE": "h", "CPUPROFILE": "c", "CPUPROFILE_FREQUENCY": "4000",
           "CPUPROFILE_REALTIME": "1", "HEAP_PROFILE_INUSE_INTERVAL": "0",
           "HEAP_PROFILE_TIME_INTERVAL": "1", "VIGIL_HEAP_RATE": "1"}  # fmt: skip
    rounds = int(run(build("service"), 3.5, cwd=folder, env=env).out)
    dumps = [name for name in names(folder) if name.startswith("h.")]
    assert len(dumps) >= 3
    assert in_use(folder / dumps[-1], "leak") == allocated(folder / dumps[-1], "scratch") == rounds
    assert Profile(folder / "c").total("main") == pytest.approx(3500 * MS, rel=0.2)


def test_with_no_variable_it_does_nothing(folder):
    assert run(user(), "grow", cwd=folder).err == ""
    assert names(folder) == []


@pytest.mark.skipif(not IS_ROOT, reason="needs two users")
def test_roots_recorder_writes_as_the_process_that_asks(folder):
    record(*NOBODY, "env", f"CPUPROFILE={folder}/c", user(), "burn")
    assert (folder / "c").stat().st_uid == 65534
