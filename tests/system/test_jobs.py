"""Ranks of a job: under Open MPI on this host, and under other launchers by their variables."""

import base64
import functools
import gzip
import json
import os
import re
import shutil
import signal

import pytest
from pprof_file import Profile
from support import MIB, MS, SCRATCH, VIGIL, Result, build, finish, fresh, run, start, wait_until

# Loopback and shared memory only.
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    # A rank that yielded instead of spinning might never be sampled in its barrier.
    *("--mca", "mpi_yield_when_idle", "0"),
]


def mpirun(count, *command, **how):
    return run(*MPIRUN, "-n", count, *command, **how)


def program():
    return build(
        "ranks", f"-L{SCRATCH}/lib", "-lvigil", f"-Wl,-rpath,{SCRATCH}/lib", compiler="mpicc"
    )


def report(folder):
    result = run(VIGIL, "report", folder)
    result.folder = folder
    return result


def named(rows):
    return {row["name"]: row for row in rows}


def ranks_in(folder):
    return sorted(int(path.name[5:]) for path in folder.glob("rank-*"))


def slurm(rank, count, step=0):
    values = {"JOB_ID": 77, "STEP_ID": step, "PROCID": rank, "STEP_NUM_TASKS": count}
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def pmi(rank, count):
    return {"PMI_RANK": str(rank), "PMI_SIZE": str(count)}


def as_rank(variables, folder, *command, options="", **how):
    where = ["-o", folder] if folder else []
    # Without Graphviz on the path, a run is several times as quick.
    return run(
        *(VIGIL, "run", "--cpu", *where, *options.split(), "--", *(command or ["/bin/true"])),
        env={"PATH": "/none", **variables},
        **how,
    )


def working_folder():
    (folder := fresh()).mkdir()
    return folder


@functools.cache
def planted():
    launch = mpirun(4, VIGIL, "run", "--engine", "timer", "-o", folder := fresh(), "--", program())
    return launch, report(folder)


def test_ranks_that_know_only_their_pmi_id_share_a_folder():
    folder = fresh()
    for rank in (1, 0, 2):
        as_rank({"PMI_ID": str(rank)}, folder)
    assert ranks_in(folder) == [0, 1, 2] and len(report(folder).summary["ranks"]) == 3


def test_each_rank_has_its_folder_and_labels_and_one_summary_is_printed():
    launch, job = planted()
    assert sorted(launch.out.splitlines()) == [f"rank {n} done" for n in range(4)]
    assert launch.err.count("exited with status 0") == 1
    assert f"vigil report {job.folder}`" in launch.err
    for rank in range(4):
        own = Result(0, "", "", job.folder / f"rank-{rank}")
        assert own.summary["rank"] == rank
        for name in "cpu.pprof", "wall.pprof", "mem.pprof", "peak.pprof":
            labels = {(s.labels["rank"], s.labels["host"]) for s in own.profile(name).samples}
            assert labels == {(str(rank), os.uname().nodename)}


def test_the_report_finds_the_planted_imbalance_in_functions_and_phases():
    job = planted()[1]
    functions, phases = named(job.summary["functions"]), named(job.summary["phases"])
    for spread in functions["solve"]["cpu_total_ns"], phases["solve"]["cpu_ns"]:
        assert (spread["least_rank"], spread["most_rank"]) == (1, 2)
        for key, planted_ms in ("least", 80), ("mean", 320), ("most", 800):
            assert spread[key] == pytest.approx(planted_ms * MS, abs=50 * MS)
    assert phases["setup"]["cpu_ns"]["most"] < 1.3 * phases["setup"]["cpu_ns"]["least"]
    only_one = functions["write_output"]["cpu_total_ns"]
    assert (only_one["least"], only_one["least_rank"], only_one["most_rank"]) == (0, 0, 3)
    assert only_one["mean"] == pytest.approx(only_one["most"] / 4, abs=1)
    heap = job.summary["totals"]["heap_peak_bytes"]
    assert heap["most_rank"] == 3
    assert heap["most"] - heap["least"] == pytest.approx(32 * MIB, rel=0.1)
    assert re.search(r" ms +1 +\d+ ms +\d+ ms +2 +2\.\d\d +burn \(inlined in solve\)\n", job.out)
    assert re.search(r"\d\.\d\d +P?MPI_Barrier\n", job.out)
    assert job.summary["missing_ranks"] == job.summary["killed_ranks"] == []
    assert job.summary["straggler"] == {"rank": 2, "by": "outside_mpi_ns"}
    assert f"Next    vigil top {job.folder}\n" in job.out
    assert job.out.endswith(f"xdg-open {job.folder}/report.html\n")


def has_source(folder):
    packed = re.search(r'id="data"[^>]*>([^<]*)', (folder / "report.html").read_text())[1]
    return b'"sources"' in gzip.decompress(base64.b64decode(packed))


def test_one_rank_or_the_report_can_keep_source_out_of_the_jobs_page():
    as_rank(slurm(0, 2), folder := fresh())
    assert has_source(report(folder).folder)
    run(VIGIL, "report", "--no-source", folder)
    assert not has_source(folder)
    as_rank(slurm(1, 2), folder, options="--no-source")
    assert not has_source(report(folder).folder)


def test_a_range_does_not_replace_the_merged_files():
    folder = planted()[1].folder
    refused = run(VIGIL, "report", folder / "rank-0", "--to", "0.1", "-o", folder, status=2)
    assert "holds a whole run" in refused.err


def test_the_merged_profile_is_the_sum_with_one_sample_for_each_stack():
    job = planted()[1]
    parts = [Profile(job.folder / f"rank-{rank}/cpu.pprof") for rank in range(4)]
    assert job.profile().total() == sum(part.total() for part in parts)
    assert not {"rank", "host", "pid", "tid"} & {k for s in job.profile().samples for k in s.labels}
    assert "solve" in run("go", "tool", "pprof", "-top", job.folder / "cpu.pprof").out
    assert "solve" in run(VIGIL, "top", "--sort", "total", job.folder).out


def test_the_library_records_the_ranks_that_are_picked():
    launch = mpirun(4, program(), folder := fresh(), "--cpu --ranks 1-2")
    assert launch.out.count("done") == 4
    assert launch.err.count("profiling enabled") == 1
    assert ranks_in(folder) == [1, 2]
    job = report(folder)
    assert job.summary["missing_ranks"] == []
    assert named(job.summary["phases"])["solve"]["cpu_ns"]["most_rank"] == 2
    assert "2 of 4 ranks (--ranks 1-2)" in job.out


def test_with_no_folder_given_each_launch_gets_one_of_its_own():
    here = working_folder()
    for count in 3, 2:
        mpirun(count, VIGIL, "run", "--cpu", "true", cwd=here)
    assert sorted(ranks_in(job) for job in here.glob("vigil-out/job-*")) == [[0, 1], [0, 1, 2]]
    assert "2 ranks on 1 host" in run(VIGIL, "report", cwd=here).out


def test_a_second_job_moves_all_of_the_first_aside():
    mpirun(3, VIGIL, "run", "--cpu", "-o", folder := fresh(), "true")
    first = report(folder).summary["job"]
    (folder / "notes").write_text("mine")
    mpirun(2, VIGIL, "run", "--cpu", "-o", folder, "true")
    assert {path.name for path in folder.glob("[!.]*")} == {"notes", "previous", "rank-0", "rank-1"}
    assert json.loads((folder / "previous/summary.json").read_text())["job"] == first
    assert len(report(folder / "previous").summary["ranks"]) == 3
    assert report(folder).summary["job"] != first
    as_rank({}, folder)
    assert ranks_in(folder) == []


def test_the_launcher_itself_is_no_rank():
    run(VIGIL, "run", "--cpu", "-o", folder := fresh(), "--", *MPIRUN, "-n", "2", "true")
    assert ranks_in(folder) == []
    assert not any("rank" in s.labels for s in Profile(folder / "cpu.pprof").samples)


BATCH = {"SLURM_JOB_ID": "77", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        (slurm(0, 4), 0),
        (slurm(3, 4), 3),
        (pmi(2, 4), 2),
        ({"PMIX_RANK": "5", "PMIX_NAMESPACE": "../a/b"}, 5),
        ({**slurm(1, 2), "OMPI_COMM_WORLD_RANK": "7"}, 7),
        ({**BATCH, **pmi(3, 4)}, 3),
        (BATCH, None),
        ({**BATCH, "SLURM_STEP_ID": "4294967290"}, None),
        ({**slurm(0, 1), "SLURM_PTY_PORT": "1"}, None),
        ({"PMI_RANK": "../1"}, None),
        ({"PMI_RANK": "-1"}, None),
    ],
)
def test_which_variables_make_a_rank(variables, rank):
    as_rank(variables, folder := fresh())
    assert ranks_in(folder) == ([] if rank is None else [rank])
    assert (folder / "cpu.pprof").exists() == (rank is None)


@pytest.mark.parametrize("given", [True, False])
def test_ranks_agree_on_a_job_that_the_launcher_does_not_name(given):
    here = working_folder()
    folder = here / ("out" if given else "vigil-out/latest")
    for order in (2, 0, 1), (1, 0):
        for rank in order:
            as_rank(pmi(rank, 3), given and folder, cwd=here)
        summary = report(folder).summary
        assert [rank["rank"] for rank in summary["ranks"]] == sorted(order)
    assert summary["missing_ranks"] == [2]


def test_many_ranks_that_start_at_once_land_in_one_job():
    here, command = working_folder(), [VIGIL, "run", "--cpu", "/bin/true"]
    for _ in range(2):
        ranks = [start(*command, env={"PATH": "", **pmi(n, 16)}, cwd=here) for n in range(16)]
        assert [n for n, rank in enumerate(ranks) if finish(rank).err] == [0]
    assert [ranks_in(job) for job in here.glob("vigil-out/job-*")] == [list(range(16))] * 2


def test_a_rank_of_an_earlier_job_is_named_and_left_out():
    folder = fresh()
    for rank, step in (0, 0), (1, 0), (2, 0), (0, 1), (2, 1):
        as_rank(slurm(rank, 4, step), folder)
    job = report(folder)
    assert job.summary["job"] == "77.1"
    assert [rank["rank"] for rank in job.summary["ranks"]] == [0, 2]
    assert (job.summary["missing_ranks"], job.summary["stale_ranks"]) == ([1, 3], [1])
    assert "Ranks 1, 3: missing" in job.out
    assert "Rank 1: the recording is of an earlier job" in job.out


def test_ranks_that_were_killed_damaged_or_had_a_weaker_engine_are_named():
    folder, timer = fresh(), "--engine timer"
    as_rank(slurm(0, 6), folder, options=timer)
    as_rank(slurm(1, 6), folder, "/bin/sh", "-c", "kill -9 $$", options=timer, status=-9)
    as_rank(slurm(2, 6), folder, options="--engine ptrace")
    as_rank(slurm(3, 6), folder, "/bin/false", options=timer, status=1)
    as_rank(slurm(4, 6), folder, options=timer)
    for segment in folder.glob("rank-4/recording/*"):
        segment.write_bytes(b"damaged")
    command = [VIGIL, "run", "--cpu", *timer.split(), "-o", folder, "sh", "-c", "echo; sleep 60"]
    doomed = start(*command, env=slurm(5, 6))
    doomed.stdout.readline()
    wait_until(lambda: len(report(folder).summary["ranks"]) == 5)
    os.killpg(doomed.pid, signal.SIGKILL)
    finish(doomed, -9)
    job = report(folder)
    assert job.summary["engine"] == "timer"
    for key, rank in ("killed", 1), ("unreadable", 4), ("unfinished", 5):
        assert job.summary[f"{key}_ranks"] == [rank]
    assert 2 in job.summary["weaker_ranks"]
    for said in (
        "Rank 1: the program was killed by SIGKILL",
        "Rank 2: a weaker engine than the others: ptrace, not timer",
        "Rank 3: the program exited with status 1",
        "Rank 4: left out",
        "Rank 5: killed together with its recorder",
    ):
        assert said in job.out
        assert said in job.warnings


def test_a_rank_that_is_left_out_becomes_the_command():
    command = ["/bin/sh", "-c", "echo $$ $LD_PRELOAD; /usr/bin/env >&2; exit 3"]
    words = [VIGIL, "run", "--ranks", "0,2-8:3", "-o", folder := fresh(), *command]
    rank = start(*words, env={**slurm(4, 9), "LD_PRELOAD": "libm.so.6"})
    result = finish(rank, 3)
    assert result.out == f"{rank.pid} libm.so.6\n"
    assert "VIGIL_KEPT" not in result.err
    assert not folder.exists()
    as_rank(slurm(5, 9), folder, options="--ranks 0,2-8:3")
    assert report(folder).summary["missing_ranks"] == [0, 2, 8]


@pytest.mark.parametrize("text", ["", "x", "1,", "3-1", "1:2", "0-4:0", "1048576", "9" * 30])
def test_a_malformed_list_of_ranks_is_refused(text):
    assert "--ranks takes" in run(VIGIL, "run", f"--ranks={text}", "true", status=125).err


def test_a_list_of_ranks_that_cannot_apply_is_warned_of():
    assert "picks none" in as_rank(slurm(0, 2), fresh(), options="--ranks 2").err
    assert "--ranks is ignored" in as_rank({}, folder := fresh(), options="--ranks 2").err
    assert (folder / "cpu.pprof").exists()


def test_a_job_without_a_readable_rank_is_an_error_and_top_points_to_report():
    (folder := fresh()).joinpath("rank-3/recording").mkdir(parents=True)
    assert "no rank" in run(VIGIL, "report", folder, status=2).err
    assert f"vigil report {folder}" in run(VIGIL, "top", folder, status=2).err


def test_the_memory_of_a_report_does_not_grow_with_the_ranks():
    def peak_kib(copies):
        (folder := fresh()).mkdir()
        for rank in range(copies):
            (folder / f"rank-{rank}").symlink_to(planted()[1].folder / f"rank-{rank % 4}")
        command = [shutil.which("time"), "-f%M", VIGIL, "report", "-q", folder]
        return int(run(*command, env={"PATH": ""}).err)

    assert peak_kib(40) < 1.3 * peak_kib(8)
