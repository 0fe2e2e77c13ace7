"""What only AArch64 has. on_aarch64.py runs these in its guest."""

import os

import pytest
from pprof_file import Profile
from support import MIB, MS, VIGIL, build, fresh, near, record


def test_return_addresses_are_signed(guest):
    assert " paca " in guest.run("cat", "/proc/cpuinfo").out


def test_pages_have_the_size_that_was_asked_for(guest):
    size = guest.run("python3", "-c", "import mmap; print(mmap.PAGESIZE)").out
    assert int(size) == (65536 if os.environ.get("VIGIL_KERNEL") == "64k" else 4096)


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_a_wait_without_a_frame_has_its_callers(flag):
    wall = record(build("hidden_link", flag), options="--wall").profile("wall.pprof")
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


@pytest.mark.parametrize("words", [[], ["quiet"]])
def test_a_ptrace_stop_is_told_from_a_handler_on_an_alternate_stack(words):
    result = record(build("interrupted"), *words, options="--cpu --engine ptrace")
    assert result.out == "ok\n" and result.profile().total("main") > 0


def injected(guest, start, end, times=3):
    """The program's output, and the heap profile of each attachment."""
    folders = [fresh() for _ in range(times)]
    attach = "".join(f"{VIGIL} attach $p --heap --inject -q -d 0.5 -o {each}\n" for each in folders)
    out = guest.shell(f"set -e\n{start} & p=$!\nsleep 1\n{attach}{end}\nwait $p").out
    return out, [Profile(each / "mem.pprof") for each in folders]


def test_an_injection_leaves_busy_threads_as_they_were(guest):
    start = f"mkfifo busy; exec 3<>busy; {build('busy_allocator')} <busy 3>&-"
    out, profiles = injected(guest, start, "exec 3>&-")
    assert out == "ready\nok\n"
    assert all(each.total("allocate_busily", kind="alloc_space") > MIB for each in profiles)


def test_an_injection_leaves_scalable_vectors_as_they_were(guest):
    program = build("aarch64/scalable", "-march=armv8.2-a+sve", "-fno-builtin")
    out, profiles = injected(guest, program, "kill -USR1 $p")
    assert out == "ok\n"
    assert all(each.total("allocate_busily", kind="alloc_space") > MIB for each in profiles)


@pytest.mark.parametrize("wait", ["read", "epoll"])
def test_an_injection_into_a_waiting_program_leaves_its_wait_alone(guest, wait):
    waits = {"read": "", "epoll": "e = select.epoll(); e.register(0); print(e.poll()); "}
    code = f"import os, select; {waits[wait]}print(os.read(0, 9))"
    start = f"mkfifo {wait}; exec 3<>{wait}; python3 -c '{code}' <{wait}"
    out, _ = injected(guest, start, "printf end >&3", times=1)
    assert out == "[(0, 1)]\n" * (wait == "epoll") + "b'end'\n"
