"""When the recorder is in trouble, the program runs on and what was saved is readable."""

import os
import shutil
import signal
import subprocess

import pytest
from support import (
    MIB,
    MS,
    ROOT,
    VIGIL,
    Result,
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


def report(folder):
    result = run(VIGIL, "report", folder)
    result.folder = folder
    return result


def copy_of(recording):
    folder = fresh()
    shutil.copytree(recording, folder / "recording")
    return folder


@pytest.mark.parametrize("options", ["", "--engine timer --heap-rate 1", "--engine ptrace"])
def test_the_program_outlives_a_killed_recorder(options):
    folder = fresh()
    command = [VIGIL, "run", "-o", folder, *options.split(), build("unruly"), "serve"]
    vigil = start(*command, stdin=subprocess.PIPE)
    vigil.stdout.readline()

    def has_saved_some():
        run(VIGIL, "report", "-q", folder)
        return Result(0, "", "", folder).profile().total("work") > 100 * MS

    wait_until(has_saved_some)
    os.kill(vigil.pid, signal.SIGKILL)
    assert finish(vigil, -signal.SIGKILL).out == "ok\n"
    result = report(folder)
    assert result.profile().total("work", "work_for_ever") > 100 * MS
    assert "has no end" in result.warnings


def test_a_recorder_that_is_killed_while_it_tries_ptrace_leaves_no_child_behind():
    killer = ["strace", "-o/dev/null", "-etrace=ptrace", "-einject=ptrace:signal=KILL:when=1"]
    command = [VIGIL, "run", "-o", fresh(), "--engine", "ptrace", build("spinners")]
    finish(start(*killer, *command), -signal.SIGKILL, patience=20)  # It would hold the pipes open.


def test_a_cut_or_damaged_recording_gives_what_is_whole():
    original = record(build("split"))
    whole = original.profile().total()
    content = (original.folder / "recording/000001.segment").read_bytes()
    middle = len(content) * 2 // 3
    damaged = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    for changed in (content[:-1], damaged, content[:20] + bytes(8) + content[28:]):
        folder = copy_of(original.folder / "recording")
        (folder / "recording/000001.segment").write_bytes(changed)
        result = report(folder)
        assert 0 < result.profile().total() <= whole * 1.1
        assert "cut short or damaged" in result.warnings


def test_a_recording_from_the_future_or_with_nothing_in_it_is_refused_clearly():
    folder = copy_of(ROOT / "tests/recordings/version-1")
    segment = folder / "recording/000001.segment"
    segment.write_bytes(b"VIGILREC\x63\0\0\0")
    assert "newer Vigil" in run(VIGIL, "report", folder, status=2).err
    segment.write_bytes(b"")
    assert "no whole chunk" in run(VIGIL, "report", folder, status=2).err


def test_a_recording_of_format_version_1_opens_whole():
    result = report(copy_of(ROOT / "tests/recordings/version-1"))
    assert result.summary["ending"] == {"kind": "exit", "status": 0, "text": "exited with status 0"}
    assert result.profile().total("solve", "main", phase="solve") == near(800 * MS, 0.03)
    assert result.profile("wall.pprof").total("solve", state="running") == near(800 * MS, 0.03)
    assert result.profile("peak.pprof").total("load_input") == 64 * MIB
    assert "\t1000000 B/op\t1000 allocs/op\t" in (result.folder / "phases.txt").read_text()
    assert "recording" not in result.warnings


def test_a_recording_by_the_first_release_gives_the_figures_that_it_gave():
    """A script ran the workloads service, gpu/kernels and go/waits, with all kinds."""
    result = report(copy_of(ROOT / "tests/recordings/release-0.1.0"))
    for name, total, function, part in [
        ("cpu", 401904000, "serve", 78988320),
        ("wall", 4510880102, "main.parked", 591931293),
        ("mem", 80223317, "cache", 32 * MIB),
        ("peak", 40804918, "pocl_aligned_malloc", 35132247),
        ("gpu", 311208484, "launch_stir", 310938999),
        ("page-faults", 7013, "_dl_relocate_object", 3429),
    ]:
        profile = result.profile(f"{name}.pprof")
        assert (profile.total(), profile.total(function)) == (total, part), name
    assert result.profile("wall.pprof").matching("main.parked")[0].labels["goroutine"]
    assert "Steady 1 315185786 ns/op\t16858757 B/op" in (result.folder / "phases.txt").read_text()
    assert result.summary["ending"]["status"] == 3 and "recording" not in result.warnings


def test_a_recording_by_the_second_release_gives_the_figures_that_it_gave():
    """A script ran the workloads causes and lost, and some Python, with --leaks."""
    result = report(copy_of(ROOT / "tests/recordings/release-0.2.0"))
    for name, total, function, part in [
        ("cpu", 212722000, "add_up", 177458541),
        ("wall", 3701595047, "victim", 799105103),
        ("blame", 1823695405, "cause_long", 598701781),
        ("lost", 1056508, "lose_mapped", 1048576),
        ("mem", 4609537, "main", 3156106),
    ]:
        profile = result.profile(f"{name}.pprof")
        assert (profile.total(), profile.total(function)) == (total, part), name
    assert "recording" not in result.warnings


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_a_program_that_scribbles_over_the_ring_harms_only_its_own_profile(seed):
    result = record(build("unruly"), "scribble", seed, under=host("no-perf"))
    assert result.out == "ok\n" and "overwrote" in result.warnings
    assert result.profile().total() == near(
        result.summary["user_ns"] + result.summary["system_ns"], 0.03
    )


def test_the_ring_moves_past_writers_that_were_killed():
    result = record(build("unruly"), "killed_writers", options="--heap-rate 1")
    assert result.profile("mem.pprof").total("hold_memory") == 64 * MIB
    assert "overwrote" not in result.warnings and "missing" not in result.warnings


def test_a_full_disk_costs_files_and_one_warning():
    disk = fresh()
    disk.mkdir()
    if run("unshare", "-rm", "true", status=None).status:
        pytest.skip("this host has no user namespaces")
    script = (
        f"mount -t tmpfs -o size=16k none {disk}; cat /dev/zero >{disk}/full 2>/dev/null; "
        f"{VIGIL} run -o {disk}/out {build('unruly')} work && find {disk}/out -type f"
    )
    result = run("unshare", "-rm", "sh", "-c", script)
    assert result.out == "ok\n"
    assert result.err.count("No space left") == 1 and "work" in result.err


def test_a_file_size_limit_costs_files_but_never_the_program():
    result = record(build("unruly"), "work", under=["prlimit", "--fsize=3000"])
    assert result.out == "ok\n" and result.err.count("File too large") == 1
    assert result.profile().total("work") == near(300 * MS, 0.2)
    assert all(path.stat().st_size for path in result.folder.rglob("*"))


def test_a_program_that_deletes_the_folder_still_gets_its_profile():
    folder = fresh()
    run(VIGIL, "run", "-o", folder, "sh", "-c", f"{build('unruly')} work; rm -r {folder}")
    result = Result(0, "", "", folder)
    assert result.profile().total("work") == near(300 * MS, 0.1) and "deleted" in result.warnings


def test_a_thin_profile_explains_itself():
    assert "too few" in record("true").warnings
    waiting = record("sleep", "0.5").warnings
    assert "it was waiting" in waiting and "wall profile" in waiting and "too few" in waiting
    assert "--wall" in record("sleep", "0.5", options="--cpu").warnings
    assert "stripped" in record(build("unruly", "-s"), "work").warnings
    assert "-g" in record(build("unruly", "-g0"), "work").warnings
