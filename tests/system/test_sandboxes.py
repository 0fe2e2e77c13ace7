"""Programs that change their rights: they never notice, learn nothing, and are still profiled."""

from pathlib import Path

import pytest
from support import (
    IS_ROOT,
    MIB,
    MS,
    NOBODY,
    build,
    engine_option,
    host,
    near,
    perf_works,
    record,
    run,
)

HEAP = "--heap-rate 65536"
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it changes user")


def burnt(result):
    """A virtual machine can take long over the first touch of each page."""
    cpu = result.profile()
    return cpu.total("work") - cpu.total("hold_memory")


def check_work(result, milliseconds):
    assert burnt(result) == near(milliseconds * MS, 0.1)
    assert result.profile("mem.pprof").total("hold_memory") == near(64 * MIB, 0.15)


def check_rights(*mode, seen="hidden"):
    program = build("rights")
    if run(program, *mode, status=None).status:
        pytest.skip("this host refuses that change of rights")
    result = record(program, *mode, options=f"{HEAP} --engine timer")
    assert result.out == f"{seen}\n"
    check_work(result, 200)
    return result


def test_a_child_with_its_parents_rights_shares_its_memory():
    check_rights("nothing", seen="found")


@pytest.mark.parametrize(
    "mode",
    ["setuid", "raw_setuid", "threads", "unshare", "clone", "raw_clone", "seccomp", "undumpable"],
)
def test_a_child_with_other_rights_shares_no_memory_and_is_profiled(mode):
    phases = (check_rights(mode).folder / "phases.txt").read_text()
    assert mode == "threads" or f"{64 * MIB} B/op\t1024 allocs/op" in phases


@needs_root
@pytest.mark.parametrize("way", ["user", "network", "capabilities", "static parent"])
def test_so_is_a_program_that_is_executed_with_other_rights(way):
    through = {
        "user": NOBODY,
        "network": ["unshare", "--net"],
        "capabilities": ["setpriv", "--bounding-set=-all"],
        "static parent": ["unshare", "--mount", build("cramped", "-static"), "raw_exec"],
    }[way]
    check_rights("exec", *through, build("rights"), "child")


def test_a_program_is_profiled_inside_new_user_and_network_namespaces():
    sandbox = ["unshare", "--map-root-user", "--net"]
    if run(*NOBODY, *sandbox, "true", status=None).status:
        pytest.skip("this host has no user namespaces")
    script = 'echo "$VIGIL_SESSION"; exec "$@"'
    command = [*sandbox, "sh", "-c", script, "sh", build("own_calls")]
    result = record(*command, options="--heap --heap-rate 1", under=host("no-perf"))
    assert result.profile("mem.pprof").total("held") == 3000
    token = result.out.split(":")[3]
    assert not list(Path("/tmp").glob(f"*{token}*"))


@needs_root
@pytest.mark.parametrize(("secret", "held"), [("$6", 3000), ("0" * 16, 0)])
def test_an_agent_takes_no_memory_from_one_that_lacks_its_secret(secret, held):
    session = f"IFS=:; set -- $VIGIL_SESSION; export VIGIL_SESSION=$1:$2:$3:$4:$5:{secret}:$7:$8:$9"
    script = f"{session}; exec {' '.join(NOBODY)} {build('own_calls')}"
    result = record("bash", "-c", script, options="--heap --heap-rate 1")
    assert result.profile("mem.pprof").total("held") == held


@needs_root
def test_the_memories_of_processes_that_have_ended_are_given_back():
    children = "for i in $(seq 100); do /bin/true; done"
    count = "$(grep -c memfd:vigil- /proc/$PPID/maps)"
    wait = f"for i in $(seq 600); do [ {count} -le 2 ] && break; sleep 0.1; done"
    result = record("sh", "-c", f"{' '.join(NOBODY)} sh -c '{children}'; {wait}; echo {count}")
    assert int(result.out) == 2 and result.summary["process_count"] > 100


def test_a_pid_namespace_without_proc_draws_no_stranger_into_the_recording():
    sandbox = ["bwrap", "--unshare-user", "--unshare-pid", "--bind", "/", "/", "--tmpfs", "/proc"]
    if run(*sandbox, "true", status=None).status:
        pytest.skip("this host has no user namespaces")
    result = record(*sandbox, build("starter"), "fork", 2, build("brief"), options="--cpu")
    assert result.summary["process_count"] <= 8 and "live on" not in result.warnings
    assert result.profile().total() == near(190 * MS, 0.15)


@pytest.mark.parametrize("seed", range(24))
def test_no_filter_is_provoked(seed):
    assert record(build("sandboxed"), "random", seed, options="--engine timer").out == "ok\n"


@pytest.mark.parametrize(
    ("mode", "where"), [("bare", "plain"), ("bare", "no-perf"), ("strict", "plain")]
)
def test_a_silenced_agent_is_explained(mode, where):
    if run(build("sandboxed"), mode, status=None).status:
        pytest.skip("strict mode cannot follow this host's own filter")
    result = record(build("sandboxed"), mode, under=host(where))
    assert result.out == "ok\n" and "filter forbids the calls of Vigil's agent" in result.warnings
    if where == "no-perf":
        assert "--engine ptrace" in result.warnings


def test_perf_carries_on_where_the_timers_must_stop():
    engine_option("perf")
    check_work(record(build("sandboxed"), "no_sigreturn", options=HEAP), 300)


def test_timers_stop_even_where_the_recorder_is_out_of_reach():
    result = record(build("sandboxed"), "no_descriptors")
    assert result.out == "ok\n" and "cannot reach the recorder" in result.warnings
    assert not perf_works() or burnt(result) == near(300 * MS, 0.1)


def test_ptrace_carries_on_under_a_filter_that_is_known_to_allow_it():
    result = record(build("sandboxed"), "no_sigreturn", options=HEAP, under=host("no-perf"))
    assert result.out == "ok\n" and result.profile().total("work") > 200 * MS


@pytest.mark.parametrize("mode", ["errors", "refused"])
def test_an_error_costs_only_the_feature_that_needs_the_call(mode):
    options = f"{HEAP} --engine timer"
    check_work(record(build("sandboxed"), mode, options=options, under=NOBODY), 300)


@pytest.mark.parametrize("linking", [[], ["-static"]])
def test_a_program_that_inherits_a_filter_is_left_alone(linking):
    command = [build("sandboxed", *linking), "pass_on", build("sandboxed"), "work"]
    assert record(*command, options="--engine timer").out == "ok\n"
    if perf_works():
        assert burnt(record(*command)) == near(300 * MS, 0.1)


def test_a_descendants_crash_is_reported():
    assert "sandboxed was killed by SIGSYS" in record(build("sandboxed"), "killed_child").warnings
    result = record("sh", "-c", f"{build('exits')} segv; {build('exits')} sigterm; true")
    assert "exits was killed by SIGSEGV" in result.warnings and "SIGTERM" not in result.warnings
