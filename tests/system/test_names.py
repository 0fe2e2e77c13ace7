"""Names reach the profile, whatever happens to the files that they come from."""

import os
import shutil
import subprocess

import pytest
from support import MS, NOBODY, build, fresh, record, run, short_split

can_unshare = pytest.mark.skipif(
    subprocess.run(["unshare", "-rmpf", "true"], capture_output=True, check=False).returncode != 0,
    reason="namespaces are not allowed",
)


def copy_of(program):
    folder = fresh()
    folder.mkdir()
    folder.chmod(0o777)
    return shutil.copy(program, folder)


def assert_split_is_named(profile):
    assert profile.total("heavy", "driver", "main") == pytest.approx(300 * MS, rel=0.1)
    assert profile.total("light_inlined", "light", "main") == pytest.approx(100 * MS, rel=0.15)


def test_a_program_deleted_before_it_starts_is_named():
    program = copy_of(short_split())
    script = f"exec 3< {program}; rm {program}; exec /proc/self/fd/3"
    assert_split_is_named(record("sh", "-c", script, options="--cpu", under=NOBODY).profile())


@can_unshare
def test_a_program_in_another_mount_namespace_is_named():
    decoy = copy_of(shutil.which("true"))
    script = f"mount --bind {short_split()} {decoy} && {decoy}"
    assert_split_is_named(record("unshare", "-rm", "sh", "-c", script, options="--cpu").profile())


def test_a_mismatched_debug_file_is_reported_and_not_used():
    program = copy_of(short_split())
    shutil.copy(short_split("-O1"), f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)
    result = record(program, options="--cpu")
    assert "another build" in result.warnings
    leaves = {s.stack[0] for s in result.profile().samples if s.stack[0].startswith("split+0x")}
    assert 2 <= len(leaves) <= 4
    assert result.profile().total("heavy") == 0


@pytest.mark.parametrize("isolated", [False, pytest.param(True, marks=can_unshare)])
def test_generated_code_is_named_and_unwound(isolated):
    script = f"exec 3< {build('jit')}; mount -t tmpfs none /tmp && exec /proc/self/fd/3"
    command = ["unshare", "-rmpf", "--mount-proc", "sh", "-c", script]
    result = record(*(command if isolated else [build("jit")]), options="--cpu")
    if not isolated:
        os.remove(result.out.strip())
    profile = result.profile()
    assert profile.total("first_work", "jit second") == 0
    for turn in ("first", "second"):
        seen = profile.total(f"{turn}_work", f"jit {turn}", "generate_and_run", "main")
        assert seen == pytest.approx(500 * MS, rel=0.15)


@pytest.mark.parametrize("mode", ["late", "dump"])
def test_names_that_come_at_exit_are_used_but_not_for_earlier_code(mode):
    result = record(build("jit"), mode, options="--cpu")
    os.remove(result.out.strip())
    profile, first = result.profile(), "[anon]+0x0" if mode == "late" else "jit first"
    assert profile.total("first_work", first) == pytest.approx(500 * MS, rel=0.15)
    assert profile.total("second_work", "jit second") == pytest.approx(500 * MS, rel=0.15)
    assert profile.total("first_work", "jit second") == 0
    assert "no names" not in result.warnings
