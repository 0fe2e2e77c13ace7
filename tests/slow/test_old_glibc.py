"""The agent under glibcs that are older than the one it was built with, from conda-forge."""

import pytest
from support import BUILD, MIB, MS, WORKLOADS, compiled, near, record, run
from test_inject import allocated, injected, running
from test_leaks import EXACT, LOST


def glibc(version):
    place = BUILD / f"glibc-{version}"
    if not place.exists():
        wanted = f"sysroot_linux-64={version}"
        run("micromamba", "create", "-yq", "-p", place, "-c", "conda-forge", wanted)
    return place / "x86_64-conda-linux-gnu/sysroot"


@pytest.fixture(scope="module", params=["2.17", "2.28"])
def system(request):
    return glibc(request.param)


def build_for(system, source):
    libraries = f"{system}/lib64:{system}/usr/lib64"
    flags = [
        *("-O2", "-g", "-pthread", "-no-pie", f"--sysroot={system}", f"-B{system}/usr/lib64"),
        *(f"-L{folder}" for folder in libraries.split(":")),
        f"-Wl,--dynamic-linker={system}/lib64/ld-linux-x86-64.so.2,-rpath,{libraries}",
    ]
    return compiled(source, "cc", *flags, WORKLOADS / f"{source}.c", "-o", "-ldl")


def test_a_program_without_libpthread_or_libdl_starts(system):
    loader = [system / "lib64/ld-linux-x86-64.so.2", "--library-path", system / "lib64"]
    command = [*loader, system / "usr/bin/getconf", "GNU_LIBC_VERSION"]
    result = record(*command, options="-q")
    assert (result.out, result.err) == (run(*command).out, "")


@pytest.mark.parametrize("mode", ["block_all", "sigwait", "eintr"])
def test_time_and_heap_are_recorded(system, mode):
    result = record(build_for(system, "hostile"), mode, options="--heap-rate 65536")
    assert result.out == "ok\n" and result.summary["engine"] == "timer"
    assert result.profile().total("work") == near(500 * MS, 0.15)
    assert result.profile("mem.pprof").total("hold_memory", kind="alloc_space") == near(
        64 * MIB, 0.15
    )


@pytest.mark.parametrize("mode", ["mutex", "rwlock", "condition", "join"])
def test_waits_are_blamed(system, mode):
    blame = record(build_for(system, "causes"), mode).profile("blame.pprof")
    assert blame.total("cause_long", cause=mode) == near(600 * MS, 0.2)


def test_lost_memory_is_found(system):
    lost = record(build_for(system, "lost"), "exit", options=EXACT).profile("lost.pprof")
    assert {name: lost.total(name) for name in LOST} == LOST and lost.total() == sum(LOST.values())


def test_the_agent_can_be_injected(system):
    with running(build_for(system, "busy_allocator")) as target:
        assert sum(allocated(injected(target.pid, 0.3)) for _ in range(2)) > MIB
