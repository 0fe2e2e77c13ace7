"""What takes another kernel, or settings that only a guest may change."""

import re
import shlex

import pytest
from guest import booted
from support import MIB, MS, SCRATCH, Result, build, build_go, fresh

AS_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups"
SUITES = {"5.10": "bullseye", "6.1": "bookworm"}


def furnish(guest):
    """Graphviz and libc's debug data would take most of the time."""
    guest.shell(f"""set -e
        cp -a {SCRATCH}/bin {SCRATCH}/lib /tmp
        [ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug
        [ ! -e /usr/bin/dot ] || mount --bind /bin/false /usr/bin/dot""")
    return guest


@pytest.fixture(scope="module", params=SUITES)
def guest(request):
    with booted(SUITES[request.param]) as machine:
        assert machine.run("uname", "-r").out.startswith(request.param)
        yield furnish(machine)


def configure(guest, yama, paranoid):
    guest.shell(f"""echo {paranoid} >/proc/sys/kernel/perf_event_paranoid
                    echo {yama} >/proc/sys/kernel/yama/ptrace_scope""")


def recorded(guest, script, user="", **how):
    """Runs a script that records into the folder `out`."""
    folder = fresh()
    result = guest.shell(
        f"rm -rf out; {user} sh -c {shlex.quote(script)}; s=$?; cp -r out {folder}; exit $s",
        **how,
    )
    return Result(result.status, result.out, result.err, folder, has_graphs=False)


def has_cpu_stacks(result):
    cpu = result.profile()
    return cpu.total("serve") > cpu.total() / 2


def has_wait_stacks(result):
    return result.profile("wall.pprof").total("main", state="sleep") > 100 * MS


def test_timers_split_the_time_rightly_where_perf_is_closed(guest):
    configure(guest, yama=1, paranoid=3)
    program = build("split", "-DROUNDS=1", "-DSLOWEST_SPIN=32")
    result = recorded(guest, f"bin/vigil run -o out {program}", AS_USER)
    assert result.summary["engine"] == "timer" and "delivered nothing" not in result.warnings
    assert 295 * MS < result.profile().total("heavy") < 340 * MS
    assert 95 * MS < result.profile().total("light") < 140 * MS


@pytest.mark.parametrize("language", ["C", "Go"])
def test_a_kill_for_lack_of_memory_is_named_and_shows_who_held_it(guest, language):
    program = build("hog") if language == "C" else build_go("hog.go")
    group = f"/sys/fs/cgroup/{language}"
    guest.shell(f"""echo +memory >/sys/fs/cgroup/cgroup.subtree_control
                    mkdir {group} && echo 160M >{group}/memory.max""")
    # Code that the group had read itself would be evicted and read again, with never a kill.
    guest.shell(f"cp {program} hog; cat $(ldd bin/vigil | grep -o '/[^ ]*') >/dev/null")
    script = f"echo $$ >{group}/cgroup.procs; exec bin/vigil run -o out ./hog"
    result = recorded(guest, script, status=137, time_limit=120)
    assert result.summary["ending"]["kind"] == "out_of_memory"
    assert result.summary["processes"][0]["resident"]["bytes"] > 80 * MIB
    holder = "hoard" if language == "C" else "main.hoard"
    assert result.profile("mem.pprof").total(holder) > 80 * MIB, result.err


def test_the_doctor_s_advice_at_paranoid_4_is_enough(guest):
    def perf_row(user):
        return re.search(
            r"(?s)perf engine +(.*?)\n\S", guest.shell(f"{user} bin/vigil doctor").out
        )[1]

    with_perfmon = f"{AS_USER} --inh-caps=+perfmon --ambient-caps=+perfmon"
    configure(guest, yama=0, paranoid=4)
    for user, names_capability in ((with_perfmon, False), (f"{AS_USER} {build('no_perf')}", True)):
        row = perf_row(user)
        assert row.startswith("no") and "kernel.perf_event_paranoid=2" in row
        assert ("PERFMON" in row) == names_capability
    configure(guest, yama=0, paranoid=2)
    assert perf_row(with_perfmon).startswith("works")


# Yama's level 3 cannot be left, so it comes last.
@pytest.mark.parametrize(
    ("user", "yama", "paranoid", "expected"),
    [
        (AS_USER, 0, 2, {"perf engine", "ptrace engine", "wall time", "attach"}),
        (AS_USER, 1, 3, {"ptrace engine", "wall time"}),
        (AS_USER, 2, 3, set()),
        ("", 3, 3, {"perf engine"}),
    ],
    ids=["open", "yama-1", "yama-2", "yama-3-as-root"],
)
def test_the_doctor_tells_what_works(guest, user, yama, paranoid, expected):
    configure(guest, yama, paranoid)
    report = guest.shell(f"{user} bin/vigil doctor").out
    works = set(re.findall(r"(?m)^(.*?) +works ", report)) - {"call graphs"}
    assert works == {"timer engine", "heap", *expected}, report
    assert "will use the timer engine" in report and ("Yama" in report) == (yama > 0)
    assert ("perf_event_paranoid=2" in report) == ("perf engine" not in works)

    service = build("service")
    for script in (
        f"bin/vigil run -o out {service} 1",
        f"LD_PRELOAD=/tmp/lib/libvigil.so VIGIL_OPTIONS='-o out' {service} 1",
    ):
        result = recorded(guest, script, user)
        assert has_cpu_stacks(result) and result.profile("mem.pprof").total("cache") == 32 * MIB
        assert has_wait_stacks(result) == ("wall time" in works), script
        assert ("Yama" in result.warnings) == ("wall time" not in works)

    static = recorded(guest, f"bin/vigil run -o out {build('service', '-static')} 1", user)
    assert has_cpu_stacks(static) == bool(works & {"perf engine", "ptrace engine"})

    script = f"{service} 60 & sleep 0.5; bin/vigil attach $! -d 1 -o out; s=$?; kill $! && exit $s"
    attached = recorded(guest, script, user, status=None)
    if attached.status:
        assert "attach" not in works and "Yama" in attached.err
    else:
        assert has_wait_stacks(attached) == ("attach" in works)
        assert has_cpu_stacks(attached) == bool(works & {"perf engine", "attach"})
        assert ("Yama" in attached.warnings) == ("attach" not in works)


def test_sixty_four_cpus():
    program = build("everywhere")
    with booted("bookworm", cpus=64, megabytes=4096) as guest:
        configure(furnish(guest), yama=0, paranoid=2)
        for engine in ("timer", "perf"):
            script = f"bin/vigil run --cpu --engine {engine} -o out {program}"
            result = recorded(guest, script, AS_USER, time_limit=900)
            assert result.out == "64\n"
            assert len({s.labels["tid"] for s in result.profile().matching("work_here")}) == 64
        # 65 threads on 64 CPUs are 4,160 events, or else one for each thread that runs.
        attach = f"{program} stay >began & until [ -s began ]; do sleep 1; done; "
        attach += "bin/vigil attach $! --cpu -d 15 -o out; s=$?; kill $!; rm began; exit $s"
        for hard_limit in (16384, 1024):
            user = f"prlimit --nofile=1024:{hard_limit} {AS_USER}"
            result = recorded(guest, attach, user, time_limit=900)
            assert result.summary["engine"] == "perf" and result.profile().total("work_here"), (
                result.err
            )
        # Under emulation, one pass over the threads takes longer than the usual 300 ms.
        attach = f"mkfifo go; {build('sleepers', '-DBURN_MS=5000')} 1000 <go >began & exec 3>go; "
        attach += "until [ -s began ]; do sleep 1; done; (sleep 10; echo >&3) & "
        attach += "bin/vigil attach $(cat began) --cpu -o out"
        result = recorded(guest, attach, f"prlimit --nofile=1024:1024 {AS_USER}", time_limit=900)
        assert result.summary["engine"] == "perf", result.err
        assert all(result.profile().total(name) > 0 for name in ("woken", "newborn", "in_child"))
