"""--gpu on OpenCL programs, which pocl runs on the CPU."""

import json
import os
import shutil
import signal

import pytest
from gpu_support import calls, nanoseconds, rows
from support import IS_ROOT, LIBRARY, MIB, NOBODY, SCRATCH, VIGIL, build, fresh, record, run

pytestmark = pytest.mark.skipif(
    not (SCRATCH / "lib/libvigil-opencl.so").exists(),
    reason="the OpenCL headers were absent when Vigil was built",
)


def queues():
    return build("gpu/queues", "-lOpenCL", *LIBRARY)


def profile(mode, options="--gpu", **how):
    return record(queues(), mode, options=options, **how)


def from_within(mode):
    folder = fresh()
    result = run(queues(), mode, folder)
    result.folder = folder
    return result


def test_kernels_lie_under_the_code_that_launched_them():
    result = record(build("gpu/kernels", "-lOpenCL"), options="--gpu", graphs=True)
    gpu = result.profile("gpu.pprof")
    assert calls(result) == {"stir": 20, "scale": 5, "memcpyDtoH": 1}
    assert gpu.types == ["calls", "gpu"] and result.warnings == ""
    assert gpu.matching("stir")[0].stack[:4] == ["stir", "launch", "launch_stir", "main"]
    assert gpu.total() == sum(nanoseconds(row["gputime"]) for row in rows(result))
    assert "stir < launch" in result.err and "256 KiB" in result.err and "busy for" in result.err
    for name in ("gpu.flame.svg", "gpu.pprof.svg"):
        assert "launch_stir" in (result.folder / name).read_text()
    assert not (result.folder / "cpu.pprof").exists()
    assert "stir" in run("go", "tool", "pprof", "-top", result.folder / "gpu.pprof").out


def test_the_files_can_be_made_again_from_the_recording():
    result = profile("transfers")
    before = rows(result)
    (result.folder / "gpuprofile.csv").unlink()
    run(VIGIL, "report", result.folder)
    assert rows(result) == before and len(before) == 7


def test_the_program_sees_its_queues_and_events_as_it_would_alone():
    result = profile("inspect")
    assert result.out == run(queues(), "inspect").out
    assert result.out.count("profiling gives -7") == 3
    assert [row["streamid"] for row in rows(result)] == ["1", "2", "3", "4", "5"]


def test_no_event_is_leaked():
    assert calls(profile("leaks")) == {"bump": 200}


def test_times_are_the_drivers_own_and_lie_within_the_phase_that_waited():
    result = profile("timed")
    table = sorted(rows(result), key=lambda row: float(row["start"]))
    assert [nanoseconds(row["gputime"]) for row in table] == list(map(int, result.out.split()))
    lines = (result.folder / "phases.txt").read_text().splitlines()
    for row, phase in zip(table, (line.split() for line in lines[:-1]), strict=True):
        waited = float(row["start"]) + float(row["gputime"]) - float(row["launched"])
        assert nanoseconds(row["gputime"]) == int(phase[4]) <= nanoseconds(waited) + 1
        assert nanoseconds(waited) <= int(phase[2]) and phase[5] == "gpu-ns/op"
        start = int(row["gpustarttimestamp"], 16) - result.summary["started_unix_ns"]
        assert start == nanoseconds(row["start"])
        assert (row["gridsizeX"], row["threadblocksizeX"], row["instructions"]) == ("16", "64", "")


def test_transfers_have_their_direction_and_size():
    result = profile("transfers")
    assert {row["method"]: row["memtransfersize"] for row in rows(result)} == {
        "memcpyHtoD": str(MIB), "memcpyDtoD": str(MIB // 2), "memset": str(MIB // 4),
        "memcpyHtoA": "512", "memcpyDtoH": "128", "map": "", "unmap": "",
    }  # fmt: skip
    copy = next(op for op in result.summary["gpu"]["operations"] if op["name"] == "memcpyHtoD")
    assert copy["bytes_per_second"] == pytest.approx(MIB * 1e9 / copy["total_ns"])


def test_each_thread_keeps_its_queue_and_labels():
    result = profile("threads", "--gpu --cpu --wall --heap")
    samples = result.profile("gpu.pprof").matching("feed_own_queue", role="feeder")
    assert calls(result) == {"bump": 15000}
    assert len({(sample.labels["tid"], sample.labels["stream"]) for sample in samples}) == 3
    device = result.summary["gpu"]["devices"][0]
    longest = max(stream["total_ns"] for stream in result.summary["gpu"]["streams"])
    assert 0.9 * longest <= device["busy_ns"] <= result.summary["gpu"]["total_ns"]


def test_work_counts_for_the_phase_that_launched_it():
    result = profile("phases")
    gpu = result.profile("gpu.pprof")
    assert {phase["name"]: phase["gpu_ns"] for phase in result.summary["phases"]} == {
        "first": gpu.total("grind"), "second": gpu.total("bump"), "idle": 0,
    }  # fmt: skip
    assert result.profile("phases/queues_BenchmarkFirst.gpuprof").total(kind="calls") == 3


def test_sigkill_keeps_what_had_finished():
    result = profile("killed", status=-signal.SIGKILL)
    assert calls(result) == {"bump": 7} and result.warnings == ""


def test_work_that_never_finished_is_admitted():
    result = profile("unfinished")
    assert calls(result) == {"bump": 7}
    assert "1 OpenCL operation is missing: queued, but not finished" in result.warnings


def test_children_are_profiled_even_with_an_empty_environment():
    script = f"{queues()} plain && env -i HOME={os.environ.get('HOME', '')} {queues()} plain"
    result = record("bash", "-c", script, options="--gpu")
    assert calls(result) == {"bump": 14} and len({row["pid"] for row in rows(result)}) == 2
    assert len(result.summary["gpu"]["devices"]) == 1


@pytest.mark.skipif(not IS_ROOT, reason="every other test is then unprivileged")
def test_it_needs_no_rights():
    result = profile("plain", under=NOBODY, env={"POCL_CACHE_DIR": str(fresh())})
    assert calls(result) == {"bump": 7}


def test_the_users_own_layers_stay():
    script = 'echo "$OPENCL_LAYERS"'
    result = record("sh", "-c", script, options="--gpu", env={"OPENCL_LAYERS": "theirs.so"})
    assert result.out == f"theirs.so:{SCRATCH}/lib/libvigil-opencl.so\n"
    assert record("sh", "-c", script).out == "\n"


def test_the_layer_does_nothing_in_a_program_without_the_agent():
    layer = {"OPENCL_LAYERS": str(SCRATCH / "lib/libvigil-opencl.so")}
    assert run(build("gpu/kernels", "-lOpenCL"), env=layer).out == "ok\n"


def test_a_program_takes_gpuprof():
    folder = fresh()
    result = run(queues(), "-gpuprof", "-profdir", folder, "plain")
    result.folder = folder
    assert calls(result) == {"bump": 7}
    assert result.err.splitlines()[0] == f"vigil: gpu profiling enabled, {folder}/gpu.pprof"


def test_a_second_recording_has_its_own_work_and_knows_the_device():
    result = from_within("twice")
    first = json.loads((result.folder / "previous/summary.json").read_text())["gpu"]
    assert calls(result) == {"bump": 3} and first["calls"] == 7
    assert result.summary["gpu"]["devices"][0]["name"] == first["devices"][0]["name"]


def test_starting_too_late_is_explained():
    assert "before the first CUDA or OpenCL call" in from_within("late").warnings


@pytest.mark.parametrize(
    ("mode", "options", "reason"),
    [
        ("idle", "", "set up OpenCL but launched no GPU work"),
        ("no_device", "", "found no OpenCL device"),
        ("idle", "--no-agent", "needs Vigil's agent"),
        ("plain", "--gpu-instructions", "OpenCL has no way to count instructions"),
    ],
)
def test_what_is_missing_has_its_reason_and_leaves_the_cpu_profile(mode, options, reason):
    result = profile(mode, f"--gpu --cpu {options}")
    assert reason in result.warnings and result.profile().total() > 0


def test_no_driver_is_explained():
    vendors = fresh()
    vendors.mkdir()
    result = profile("idle", status=3, env={"OCL_ICD_VENDORS": str(vendors)})
    assert "no OpenCL driver is installed" in result.warnings


def test_a_program_without_gpu_work_is_explained():
    result = record("true", options="--gpu")
    assert "loaded neither CUDA's driver nor OpenCL" in result.warnings and rows(result) == []


def test_a_build_without_the_plug_in_says_what_to_install():
    tree, folder = fresh(), fresh()
    for part in ("bin", "lib"):
        without = shutil.ignore_patterns("libvigil-opencl.so")
        shutil.copytree(SCRATCH / part, tree / part, symlinks=True, ignore=without)
    result = run(tree / "bin/vigil", "run", "--gpu", "-o", folder, build("gpu/kernels", "-lOpenCL"))
    assert "opencl-c-headers" in result.err
