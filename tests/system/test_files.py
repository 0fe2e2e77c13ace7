"""Vigil touches only what it wrote, and a run's files survive what happens to their folder."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from support import ROOT, VIGIL, Result, build, finish, fresh, run, start, wait_until

NAMES = ["report.html", "summary.txt", "summary.json", "cpu.pprof", "cpu.flame.svg", "phases.txt"]


def into(folder, *command, options="--cpu", **how):
    return run(VIGIL, "run", "-q", *options.split(), "-o", folder, "--", *command, **how)


def folder_with(*names):
    folder = fresh()
    folder.mkdir()
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
    return folder


def contents(folder):
    return {
        path: path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
        if path.name != ".vigil-files"
    }


def command_in(folder, name="summary.json"):
    return json.loads((folder / name).read_text())["command"]


def test_the_users_files_stay_and_the_runs_take_other_names():
    mine = [*NAMES, "vigil-report.html", "phases/sh_BenchmarkA.cpuprof", "recording/notes"]
    folder = folder_with(*mine)
    for word in ("one", "two", "three"):
        said = into(folder, "sh", "-c", f"{VIGIL} phase a", word).err
    run(VIGIL, "report", folder)
    assert all((folder / name).read_text() == "mine" for name in mine)
    assert f"{folder}/vigil-cpu.pprof" in said and f"{folder}/vigil-2-report.html" in said
    assert command_in(folder, "vigil-summary.json").endswith("three")
    assert command_in(folder / "previous", "vigil-summary.json").endswith("two")
    assert not (folder / "vigil-2-summary.json").exists()
    assert "vigil-cpu.pprof" in run(VIGIL, "top", folder).out


def test_what_the_program_writes_or_the_user_edits_is_theirs():
    folder, target = fresh(), fresh()
    target.write_text("mine")
    into(folder, "sh", "-c", f"echo mine > {folder}/report.html; ln -s {target} {folder}/cpu.pprof")
    edited = (folder / "summary.txt").read_text().replace("Vigil", "vigil")
    (folder / "summary.txt").write_text(edited)
    for _ in range(2):
        into(folder, "true")
    assert (folder / "report.html").read_text() == "mine\n"
    assert (folder / "cpu.pprof").is_symlink() and target.read_text() == "mine"
    assert (folder / "summary.txt").read_text() == edited


def test_a_range_leaves_the_files_of_its_folder():
    folder, other = fresh(), folder_with(*NAMES)
    into(folder, "sleep", "0.05")
    for _ in range(2):
        assert "vigil-summary.json" in run(VIGIL, "report", "--from", "0", "-o", other, folder).err
    assert all((other / name).read_text() == "mine" for name in NAMES)
    assert not list(other.glob("vigil-2-*"))


@pytest.mark.parametrize("obstacle", ["previous", "previous/summary.json", "link"])
def test_a_run_is_refused_if_the_earlier_one_has_nowhere_to_go(obstacle):
    folder, baseline = folder_with(*{obstacle} - {"link"}), fresh()
    into(folder, "true")
    into(baseline, "true")
    if obstacle == "link":
        (folder / "previous").symlink_to(baseline)
    before = contents(folder), contents(baseline)
    refused = into(folder, "echo", "ran", status=125)
    assert refused.out == "" and f"{folder}/previous" in refused.err
    assert (contents(folder), contents(baseline)) == before


def test_a_run_that_never_starts_changes_nothing():
    folder, broken = fresh(), fresh()
    broken.write_text("#!/no/such/interpreter\n")
    broken.chmod(0o755)
    for word in ("one", "two"):
        into(folder, "echo", word)
    before = contents(folder)
    into(folder, broken, status=127)
    into(folder, "true", options="--no-agent --engine timer", status=125)
    run(VIGIL, "attach", "-o", folder, 2**31 - 1, status=125)
    assert contents(folder) == before
    into(folder, "echo", "three")
    assert command_in(folder / "previous") == "echo two"
    assert not list(folder.rglob(".vigil-oldest")) and not list(folder.rglob("vigil-*"))


def test_a_killed_recorders_run_moves_aside_like_any_other():
    folder = fresh()
    first = start(VIGIL, "run", "--cpu", "-o", folder, "sh", "-c", "echo; exec sleep 60")
    first.stdout.readline()
    os.killpg(first.pid, signal.SIGKILL)
    finish(first, -signal.SIGKILL)
    into(folder, "true")
    run(VIGIL, "report", folder / "previous")
    assert "sleep 60" in command_in(folder / "previous")


def test_a_folder_without_a_ledger_is_read_by_content():
    folder = fresh()
    into(folder, "sh", "-c", f"{VIGIL} phase a")
    (folder / ".vigil-files").unlink()
    shutil.rmtree(folder / "recording")
    shutil.copytree(
        next((ROOT / "tests/recordings/version-1").rglob("*.segment")).parent, folder / "recording"
    )
    # The heads that version 0.1.0 gave them.
    (folder / "report.html").write_text(
        '<!doctype html>\n<meta http-equiv="Content-Security-Policy">\n'
        "<title>sh · Vigil</title>\n<style>\n"
    )
    (folder / "cpu.flame.svg").write_text(
        "<?xml ?>\n<title>sh</title>\n<style><![CDATA[\n"
        ":root {\n  --paper: #fff;\n  --ink: #1f2430;\n"
    )
    for name in ("wall.pprof", "wall.flame.svg"):
        (folder / name).write_text("mine")
    into(folder, "true")
    for name in [*NAMES, "phases/sh_BenchmarkA.cpuprof", "recording"]:
        assert (folder / "previous" / name).exists(), name
    assert (folder / "wall.pprof").read_text() == (folder / "wall.flame.svg").read_text() == "mine"


def test_a_copy_of_a_profile_is_not_taken_for_a_run():
    folder, other = folder_with(), fresh()
    into(other, "true")
    shutil.copy(other / "cpu.pprof", folder)
    into(folder, "echo")
    assert (folder / "cpu.pprof").read_bytes() == (other / "cpu.pprof").read_bytes()


def test_the_files_follow_a_renamed_folder_and_leave_its_successor_alone():
    folder, moved = fresh(), fresh()
    script = f"mv {folder} {moved}; mkdir {folder}; sleep 0.9"
    said = run(VIGIL, "run", "--cpu", "--keep", "2s", "-o", folder, "sh", "-c", script).err
    result = Result(0, "", "", moved)
    assert result.summary["ending"]["kind"] == "exit" and "could not" not in result.warnings
    assert moved.name in said and not list(folder.iterdir())


def test_a_deleted_folder_that_another_run_has_taken_is_made_again_beside_it():
    folder = fresh()
    first = start(
        VIGIL, "run", "--cpu", "-o", folder, "sh", "-c", "echo; read x; :", stdin=subprocess.PIPE
    )
    first.stdout.readline()
    shutil.rmtree(folder)
    into(folder, "echo", "second")
    before = contents(folder)
    finish(first)
    result = Result(0, "", "", folder.with_name(f"{folder.name}-2"))
    assert "read x" in result.summary["command"] and "deleted" in result.warnings
    assert contents(folder) == before


def test_time_that_went_with_a_deleted_folder_is_not_blamed_on_keep():
    folder = fresh()
    child = start(VIGIL, "run", "--cpu", "--keep", "8s", "-o", folder, "cat", stdin=subprocess.PIPE)
    wait_until((folder / "recording/000002.segment").exists)
    shutil.rmtree(folder, ignore_errors=True)
    finish(child)
    warnings = Result(0, "", "", folder).warnings
    assert "covers only" in warnings and "deleted" in warnings and "--keep" not in warnings


def test_the_default_folder_keeps_out_of_git_and_leaves_a_latest_of_the_users():
    place = folder_with("vigil-out/latest")
    run(VIGIL, "run", "--cpu", "true", cwd=place)
    assert (place / "vigil-out/.gitignore").read_text() == "*\n"
    assert (place / "vigil-out/latest").read_text() == "mine"


def test_a_picture_with_no_name_given_replaces_only_its_like():
    place = folder_with("a.folded.flame.svg")
    for count in (1, 2):
        (place / "a.folded").write_text(f"main;work{count} {count}\n")
        assert "vigil-a.folded.flame.svg" in run(VIGIL, "flame", "a.folded", cwd=place).err
    assert "work2" in (place / "vigil-a.folded.flame.svg").read_text()
    assert (place / "a.folded.flame.svg").read_text() == "mine" and len(list(place.iterdir())) == 3


def test_phase_names_past_the_limit_are_folded():
    folder = fresh()
    into(folder, build("many_phases", "-DVIGIL_MARKERS_ONLY"), 12000, options="--heap")
    names = [line.split()[0] for line in (folder / "phases.txt").read_text().splitlines()[:-1]]
    assert len(set(names)) == 10001 and names.count("BenchmarkOther") == 1
    assert "over 10000 phase names" in Result(0, "", "", folder).warnings
