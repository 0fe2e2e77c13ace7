"""What only AArch64 has. on_aarch64.py runs these in its guest."""

import pytest
from pprof_file import Profile
from support import MS, VIGIL, build, fresh, near, record


def test_return_addresses_are_signed(guest):
    assert " paca " in guest.run("cat", "/proc/cpuinfo").out


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_a_wait_without_a_frame_has_its_callers(flag):
    wall = record(build("frameless", flag), options="--wall").profile("wall.pprof")
    assert wall.total("by_name", "driver", "main") == near(300 * MS, 0.15)
    assert wall.total("[unknown]", "driver", "main") == near(200 * MS, 0.15)
    assert wall.total("[truncated]") == 0


def test_code_without_tables_is_unwound():
    flags = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]
    profile = record(build("split", "-DROUNDS=1", *flags), options="--cpu").profile()
    assert profile.total("heavy", "driver", "main") == near(300 * MS, 0.1)
    assert profile.total("[truncated]") == 0


def test_a_ptrace_stop_ends_no_wait_early():
    result = record(build("hostile", "-static"), "eintr_churn", options="--cpu --engine ptrace")
    assert result.out == "ok\n" and result.profile().total("main") > 0


def test_attach(guest):
    program, folder = build("copied"), fresh()
    guest.shell(f"{program} copy long & sleep 1; {VIGIL} attach $! -d 1 -o {folder}; kill $!")
    profile = Profile(folder / "cpu.pprof")
    assert profile.total("stir", "work", "main") > 0.8 * profile.total()
