"""Vigil under gVisor, and under the real launchers of MPICH and Slurm. Part of `make corpus`."""

import os
import re
import subprocess

import pytest
from support import (
    BUILD,
    IS_ROOT,
    LIBRARY,
    MIB,
    MS,
    NO_GRAPHS,
    VIGIL,
    Result,
    build,
    fresh,
    near,
    run,
)

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="sandboxes and Slurm's daemons need root")
# Nothing in there can be reached from outside, or outlives the command.
APART = [
    "unshare",
    "--net",
    "--uts",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    "bash",
    "-euc",
]
# Slurm resolves no name while 127.0.0.1 is the only address.
SET_UP = "ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname localhost\n"
SLURM_CONFIGURATION = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/pgid
MailProg=/bin/true
PluginDir={plugins}
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
"""


def in_gvisor(*command):
    sandbox = ["--root", fresh(), "--ignore-cgroups", "--network=none", "--platform=ptrace"]
    # runsc gives its standard input to the user nobody, so that must not be the host's /dev/null.
    words = ["runsc", *sandbox, "do", "--force-overlay=false", *command]
    return run(*words, env=NO_GRAPHS, stdin=subprocess.PIPE)


@pytest.mark.parametrize("how", ["default", "timer", "static"])
def test_a_program_under_gvisor_is_unharmed_and_gets_what_can_be_had(how):
    program = build("service", *["-static"] * (how == "static"))
    options, folder = ["--engine", "timer"] * (how == "timer"), fresh()
    ended = in_gvisor(VIGIL, "run", "-o", folder, *options, "--", program, 1)
    result = Result(0, ended.out, ended.err, folder)
    cpu = result.profile()
    assert int(result.out) > 0 and result.summary["ending"]["status"] == 0
    assert cpu.total() == near(result.summary["user_ns"] + result.summary["system_ns"], 0.1)
    if how != "static":
        assert result.profile("mem.pprof").total("cache") == 32 * MIB
    if how == "timer":
        assert cpu.total("main") > cpu.total() * 0.7 and cpu.total("serve") > cpu.total() / 3
    else:
        assert "gVisor" in result.warnings


def test_the_doctor_is_right_under_gvisor():
    report = in_gvisor("sh", "-c", f"{VIGIL} doctor; true").out
    works = set(re.findall(r"(?m)^(.*?) +works ", report)) - {"call graphs", "libc's names"}
    assert works == {"timer engine", "heap"} and "Yama" not in report, report
    assert "unless --engine" in report


def assert_finds_the_straggler(folder):
    run(VIGIL, "report", folder, env=NO_GRAPHS)
    summary = Result(0, "", "", folder).summary
    solve = next(row for row in summary["functions"] if row["name"] == "solve")["cpu_total_ns"]
    assert len(summary["ranks"]) == 4 and summary["missing_ranks"] == summary["stale_ranks"] == []
    assert solve["most_rank"] == 2 and solve["most"] == near(800 * MS, 0.1)
    return summary


def ranks():
    return build("ranks", *LIBRARY, compiler="mpicc.mpich")


@pytest.mark.parametrize("option", ["", "-pmi-port"])
def test_mpich(option):
    folder = fresh()
    launch = f"mpiexec.mpich {option} -launcher fork -n 4 {VIGIL} run -o {folder} {ranks()}\n"
    assert run(*APART, SET_UP + 2 * launch, env=NO_GRAPHS).out.count(" done") == 8
    assert_finds_the_straggler(folder)
    assert_finds_the_straggler(folder / "previous")


def test_slurm():
    (home := fresh()).mkdir()
    for package in (BUILD / "unpacked").glob("slurm*"):
        run("cp", "-a", package / "usr", home)
    plugins = next(home.glob("usr/lib/*/slurm-wlm"))
    (home / "slurm.conf").write_text(SLURM_CONFIGURATION.format(home=home, plugins=plugins))
    (home / "batch").write_text(f"""#!/bin/sh -e
        srun --mpi=pmi2 -n 4 {VIGIL} run -o step {ranks()}
        srun --mpi=none -n 3 {VIGIL} run --ranks 0,2 true
        {VIGIL} run -o script true""")
    env = {
        "SLURM_CONF": str(home / "slurm.conf"),
        "LD_LIBRARY_PATH": str(plugins),
        "PATH": f"{home}/usr/bin:{home}/usr/sbin:{NO_GRAPHS['PATH']}",
    }
    script = f"""slurmctld-wlm -D >controller.log 2>&1 &
        slurmd-wlm -D -d {home}/usr/sbin/slurmstepd-wlm >node.log 2>&1 &
        timeout 30 sh -c 'until sinfo -h | grep -q idle; do sleep 0.2; done' &&
            timeout 100 sbatch --wait -n 4 -o batch.log batch || {{ tail ./*.log; exit 1; }}"""
    run(*APART, SET_UP + script, cwd=home, env=env)
    summary = assert_finds_the_straggler(home / "step")
    assert (summary["job"], summary["rank_count"]) == ("1.0", 4)
    assert sorted(os.listdir(home / "vigil-out/job-1.1"))[-2:] == ["rank-0", "rank-2"]
    assert "rank" not in Result(0, "", "", home / "script").summary
