"""Different functions keep different rows, one keeps one, and Vigil's own are marked."""

import functools
import json
import shutil

import pytest
from pprof_file import Profile
from support import MS, VIGIL, WORKLOADS, build, compiled, fresh, near, record, run


@functools.cache
def namesakes(*flags, arguments=()):
    source, flags = WORKLOADS / "namesakes.cc", ("-fpermissive", *flags)
    second = compiled("second.o", "g++", "-O2", "-g", *flags, "-DSECOND_FILE", "-c", source, "-o")
    program = build("namesakes.cc", second, *flags, compiler="g++")
    return record(program, *arguments, options="--cpu")


def times_of(profile, start):
    names = sorted({name for s in profile.samples for name in s.stack if name.startswith(start)})
    return {name: profile.total(name) for name in names}


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_overloads_and_static_functions_have_rows_of_their_own(flag):
    profile = namesakes(flag).profile()
    assert times_of(profile, "convert") == {
        "convert(int)": near(100 * MS, 0.15),
        "convert(double)": near(200 * MS, 0.1),
    }
    if flag == "-g":  # Without it, both symbols name the same source file.
        assert times_of(profile, "process") == {
            "process (namesakes.cc)": near(100 * MS, 0.15),
            "process (second.cc)": near(200 * MS, 0.1),
        }


def test_inlined_lambdas_are_told_apart_by_their_lines():
    assert times_of(namesakes("-g").profile(), "main::") == {
        "main::{lambda}::operator() (namesakes.cc:48)": near(100 * MS, 0.15),
        "main::{lambda}::operator() (namesakes.cc:49)": near(200 * MS, 0.1),
    }


def test_a_function_is_paired_whether_or_not_its_run_met_a_namesake():
    alone, both = namesakes("-g", arguments=("alone",)), namesakes("-g")
    assert list(times_of(alone.profile(), "convert")) == ["convert"]
    run(VIGIL, "merge", "-o", merged := fresh(".pprof"), alone.folder, both.folder)
    assert times_of(Profile(merged), "convert") == {
        "convert(int)": near(200 * MS, 0.1),
        "convert(double)": near(200 * MS, 0.1),
    }
    change = run(VIGIL, "diff", "--json", alone.folder, both.folder).out
    assert "convert" in change and "convert(" not in change


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_code_has_both_names(linker):
    flags = ["-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"]
    times = record(build("twins", *flags, compiler="clang"), options="--cpu").profile()
    either = ["never_called (or really_hot)", "really_hot (or never_called)"]
    assert sum(times.total(name, "main") for name in either) == near(120 * MS, 0.25)


@pytest.mark.parametrize(
    ("compiler", "version", "packer"), [("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")]
)
def test_a_dwp_package_gives_inlined_functions(compiler, version, packer):
    (folder := fresh()).mkdir()
    flags = ["-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c"]
    (folder / "first.c").write_text("int first(int n) { return n * n; }\n")
    run(compiler, *flags, "first.c", WORKLOADS / "twins.c", cwd=folder)
    run(compiler, "first.o", "twins.o", "-o", "twins", cwd=folder)
    run(packer, "-o", "twins.dwp", "first.dwo", "twins.dwo", cwd=folder)
    for part in folder.glob("*.dwo"):
        part.unlink()
    result = record(folder / "twins", options="--cpu")
    assert result.profile().total("burn", "inner", "really_hot", "main") == near(120 * MS, 0.25)
    assert "missing" not in result.warnings

    shutil.copy(shutil.which("true"), folder / "twins.dwp")
    assert "twins.dwo is missing" in record(folder / "twins", options="--cpu").warnings


def test_vigils_own_frames_are_marked_and_are_no_finding():
    script = f"{build('churn')} 300000; sleep 0.2; true"
    result = record("bash", "-c", script, options="--heap-rate 1 --cpu --wall --heap")
    for name in ("cpu.pprof", "wall.pprof"):
        rows = run(VIGIL, "top", "--json", "-n", "0", result.folder / name).out
        own = [row for row in json.loads(rows)["rows"] if "/src/agent/" in (row.get("file") or "")]
        assert own and all(row["name"].startswith("[vigil] ") for row in own)
    assert result.profile("wall.pprof").total("[vigil] waitpid", state="child") > 200 * MS
    # Where the program waits for the recorder, that must not look like a sleep of its own.
    findings = json.dumps([result.summary["cpu"]["hotspots"], result.summary["wall"]])
    for text in (findings, (result.folder / "summary.txt").read_text()):
        assert "[vigil]" not in text.replace("[vigil] pause_for", "")
    assert '"sys_nanosleep", "main"' not in findings
