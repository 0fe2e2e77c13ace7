"""--leaks tells lost memory from kept memory."""

import re
import shutil

import pytest
from support import MIB, ONE_CPU, VIGIL, WORKLOADS, build, host, near, record, run
from test_listen import serve

EXACT = "--heap --leaks --heap-rate 1"
LOST = {
    "lose_small": 24,
    "lose_mapped": MIB,
    "lose_ring": 5600,
    "lose_with_owner": 300,
    "lose_in_thread": 700,
    "lose_in_child": 900,
}


@pytest.mark.parametrize(("mode", "where"), [("exit", "plain"), ("_exit", "no-perf")])
def test_exactly_the_unreachable_blocks_are_lost(mode, where):
    result = record(build("lost"), mode, options=EXACT, under=host(where))
    profile, lost = result.profile("lost.pprof"), result.summary["lost"]
    assert profile.types == ["lost_objects", "lost_space"]
    assert {name: profile.total(name) for name in LOST} == LOST
    assert profile.total() == sum(LOST.values()) == lost["total"]["bytes"]
    assert (lost["scanned_processes"], lost["not_scanned"]) == (2, [])
    assert re.search(r"lost +1.00 MiB +obtain < lose_mapped", result.err)
    assert "obtain" in run(VIGIL, "top", "--lost", result.folder).out


def test_the_registers_that_a_sample_saved_keep_nothing_but_a_running_handler_does():
    profile = record(build("lost"), "sampled", options=f"--cpu {EXACT}").profile("lost.pprof")
    assert profile.total("lose_after_work") == profile.total() == 500


def test_sampled_blocks_stand_for_all_that_are_lost():
    result = record(build("lost"), "rings", options="-q --heap --leaks --heap-rate 4096")
    assert result.profile("lost.pprof").total("lose_ring") == near(3000 * 5600, 0.08)


@pytest.mark.parametrize(
    ("mode", "allocator", "reason"),
    [
        ("killed", "", "signal"),
        ("damaged", "", "damaged"),
        ("own_break", "", "sbrk"),
        ("exit", "libjemalloc.so.2", "glibc's allocator"),
    ],
)
def test_where_it_cannot_know_it_says_so(mode, allocator, reason):
    result = record(
        build("lost"),
        mode,
        options="--heap --fail-on-leaks",
        env={"LD_PRELOAD": allocator},
        status=-9 if mode == "killed" else 125,
    )
    assert result.profile("lost.pprof").total() == 0
    assert reason in result.summary["lost"]["not_scanned"][0]["reason"]
    assert "was not scanned" in result.err
    assert reason in run(VIGIL, "top", "--lost", result.folder, status=2).err


def test_a_build_fails_on_a_leak_unless_it_is_suppressed():
    options = "-q --heap --fail-on-leaks --suppress-leak lose_mapped --suppress-leak lose_in_*"
    failed = record(build("lost"), "exit", options=options, status=23)
    assert failed.profile("lost.pprof").total() == 24 + 5600 + 300
    passed = record(build("lost"), "exit", options=f"{options} --suppress-leak main")
    assert passed.summary["lost"]["suppressed_bytes"] == sum(LOST.values())


def test_a_running_service_is_scanned_on_demand():
    with serve(build("lost"), "service", options=EXACT) as served:
        assert served.process.stdout.readline() == "ready\n"
        for _ in range(10):
            profile = served.profile("lost")
            assert profile.total() == profile.total("lose_ring") == 5600


def test_a_service_that_is_left_running_is_scanned_at_the_end():
    with serve(build("lost"), "service", options=f"{EXACT} -d 0.5") as served:
        while not (line := served.process.stderr.readline()).startswith("Lost"):
            assert line
        assert "5.47 KiB in 100 of" in line


REAL_PROGRAMS = {
    "perl": ["perl", "-e", "my %h; $h{$_} = [$_] for 1 .. 1000"],
    "sort": ["sort", "-k2", WORKLOADS / "query.sql"],
    "sqlite3": ["sqlite3", ":memory:", "select 1"],
}


@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_it_agrees_with_valgrind(name):
    """Old pointers in reused memory can hide a block from a scan, but not from valgrind. The
    environment is empty, because perl copies it into its heap."""
    command = [shutil.which(REAL_PROGRAMS[name][0]), *REAL_PROGRAMS[name][1:]]
    valgrind = ["env", "-i", shutil.which("valgrind"), "--run-libc-freeres=no"]
    report = run(*valgrind, *command).err.replace(",", "")
    theirs = sum(map(int, re.findall(r"(?:definitely|indirectly) lost: (\d+)", report)))
    ours = record("env", "-i", *command, options=f"-q {EXACT}").summary["lost"]
    assert ours["scanned_processes"] == 1
    assert 0.9 * theirs <= ours["total"]["bytes"] <= theirs


def test_threads_that_ptrace_is_sampling_are_held_for_the_scan():
    """On one CPU, most have been asked to stop and have yet to do so."""
    options = "--leaks --heap-rate 1 --engine ptrace"
    result = record(build("lost"), "busy", options=options, under=ONE_CPU)
    assert result.profile("lost.pprof").total("lose_ring") == 5600


def test_the_wait_for_the_scan_is_shown_as_vigils():
    copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=30M", "count=1", "status=none"]
    result = record(*copy, options="--wall --wall-hz 1000 --heap --leaks")
    assert "[vigil] pause_for" in result.summary["wall"]["waits"][0]["calls"]
