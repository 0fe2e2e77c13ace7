"""--gpu on CUDA programs: against doubles of the driver and of CUPTI, and against the real CUPTI
where there is no driver. `make verify-cuda` is the test for a real GPU."""

import signal
import sys
from pathlib import Path

import pytest
from cuda_doubles import MIXED, SAXPY, configured, cupti, doubles, profile, streams
from gpu_support import calls, nanoseconds, rows
from support import MS, ROOT, SCRATCH, WORKLOADS, build, fresh, near, record, run

pytestmark = pytest.mark.skipif(
    not (SCRATCH / "lib/libvigil-cuda.so").exists(),
    reason="the CUDA toolkit was absent when Vigil was built",
)
WITHOUT_DRIVER = pytest.mark.skipif(
    "libcuda.so.1" in run("/sbin/ldconfig", "-p").out, reason="this machine has an NVIDIA driver"
)


@pytest.mark.parametrize("version", [None, 15, 140000])
def test_each_operation_comes_once_under_its_launch_in_any_version_of_the_records(version):
    result = profile("mixed", version=version)
    gpu = result.profile("gpu.pprof")
    assert calls(result) == MIXED
    assert gpu.total(SAXPY, "by_runtime", "mixed", "main", stream="13") == 11 * 2 * MS
    assert gpu.total("reduce", "by_driver", "main", stream="14", device="Double 0") == 10 * 3 * MS
    assert gpu.total("replay", "main") == 3 * (5 * MS + 1000)
    assert {sample.stack[1] for sample in gpu.matching(SAXPY)} == {"by_runtime", "replay"}
    assert result.summary["phases"][0]["gpu_ns"] == 50 * MS
    sizes = {
        row["method"]: row["memtransfersize"] for row in rows(result) if row["kind"] != "kernel"
    }
    assert sizes == {"memcpyHtoD": "8000000", "memcpyPtoP": "16000000", "memset": "8000"}
    assert sum(row["graph"] == "5" for row in rows(result)) == 9
    assert result.warnings == "" if version != 140000 else "is from CUDA 14" in result.warnings


def test_a_row_has_the_old_profilers_columns_on_the_recordings_clock():
    result = profile("mixed")
    table = sorted(rows(result), key=lambda row: int(row["gpustarttimestamp"], 16))
    copy, kernel = table[:2]
    assert (kernel["method"], kernel["gputime"]) == ("_ZN4math5saxpyIfEEvPT_", "2000.000")
    assert (kernel["streamid"], kernel["gridsizeX"], kernel["threadblocksizeX"]) == (
        "13",
        "40",
        "128",
    )
    assert kernel["instructions"] == "" and kernel["phase"] == "solve"
    # The copy began within its call, which returned 300 ms after it had ended.
    began = nanoseconds(copy["start"]) - nanoseconds(copy["launched"])
    assert 0 < began <= nanoseconds(copy["cputime"]) - 301 * MS + MS // 10
    assert sum(row["cputime"] != "0.000" for row in table if row["graph"]) == 3


def test_overlapping_streams_count_once_in_the_busy_share():
    result = profile("mixed")
    spans = sorted((nanoseconds(row["start"]), nanoseconds(row["gputime"])) for row in rows(result))
    busy = reached = 0
    for start, length in spans:
        busy += max(start + length - max(start, reached), 0)
        reached = max(reached, start + length)
    device = result.summary["gpu"]["devices"][0]
    assert device["busy_ns"] == busy < result.summary["gpu"]["total_ns"]
    assert device["busy_share"] == near(busy / result.summary["elapsed_ns"], 0.001)


@pytest.mark.parametrize(
    ("mode", "status"), [("plain", 0), ("abrupt", 0), ("forks", 0), ("killed", -signal.SIGKILL)]
)
def test_finished_work_is_kept_however_the_program_ends(mode, status):
    result = profile(mode, status=status)
    assert calls(result) == {SAXPY: 6} and result.warnings == ""


def test_a_stream_that_is_never_idle_still_gives_up_its_finished_work():
    result = profile("killed_while_busy", status=-signal.SIGKILL)
    assert calls(result)["slow"] >= 21 and "launched, but not reported" in result.warnings


def test_an_unfinished_kernel_is_admitted_and_not_waited_for():
    result = profile("unfinished")
    assert calls(result) == {SAXPY: 6}
    assert result.warnings.startswith("1 CUDA operation is missing: CUPTI gave no times")
    assert len(result.warnings.splitlines()) == 1


def test_a_flush_that_hangs_does_not_hang_the_program():
    assert "6 CUDA operations are missing" in profile("abrupt", fault="hangs").warnings


def test_dropped_records_are_counted():
    result = profile("plain", fault="drops")
    assert calls(result) == {SAXPY: 3}
    assert result.warnings == "3 CUDA operations are missing: CUPTI ran out of buffer space."


def test_a_flood_of_launches_loses_none():
    result = profile("many")
    assert result.profile("gpu.pprof").total("tiny", "many", kind="calls") == 300000
    assert result.warnings == ""


def test_vigil_stop_takes_the_last_records():
    folder = fresh()
    result = run(streams(), "from_within", folder, env=doubles())
    result.folder = folder
    assert calls(result) == {SAXPY: 6}


def test_instructions_are_counted_for_each_launch_but_not_for_graphs():
    result = profile("mixed", "--gpu-instructions")
    kernels = [row for row in rows(result) if row["kind"] == "kernel"]
    assert calls(result) == MIXED
    assert {(row["name"], row["graph"], row["instructions"]) for row in kernels} == {
        (SAXPY, "", "1000"), ("reduce", "", "70"), (SAXPY, "5", ""), ("reduce", "5", ""),
    }  # fmt: skip
    assert "11,700 warp instructions in 21 of 27" in result.err
    assert "6 CUDA kernels have no instruction count" in result.warnings


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"fault": "no rights"}, "NVreg_RestrictProfilingToAdminUsers=0"),
        ({"version": 15}, "lacks the SASS metrics API"),
    ],
)
def test_instructions_that_cannot_be_had_leave_the_column_empty_and_say_why(how, reason):
    result = profile("plain", "--gpu-instructions", **how)
    assert [row["instructions"] for row in rows(result)] == [""] * 6
    assert reason in result.warnings and len(result.warnings.splitlines()) == 1


def test_a_program_that_took_cupti_keeps_it_and_its_other_profiles():
    result = profile("taken", "--gpu --cpu")
    assert "CUPTI allows one subscriber" in result.warnings and calls(result) == {}
    assert result.profile().total("taken") == near(100 * MS, 0.2)


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({}, "set up CUDA but launched no GPU work"),
        ({"fault": "no device"}, "found no CUDA device"),
        ({"fault": "old driver"}, "refused the subscription with CUPTI_ERROR_NOT_INITIALIZED"),
        ({"fault": "no tracing"}, "refused to trace kernels"),
        ({"fault": "crashes", "env": {"DOUBLE_DRIVER": "0"}}, "no working NVIDIA driver"),
        ({"fault": "crashes", "env": {"DOUBLE_DRIVER": "11000"}}, "up to the driver's CUDA 11"),
        ({"version": 130200, "fault": "crashes"}, "driver, which is for CUDA 13.0. Update"),
        ({"version": 130200, "env": {"DOUBLE_DRIVER": "13020"}}, "launched no GPU work"),
        ({"version": 12}, "is not the CUPTI of CUDA 11.2 or later"),
        ({"env": {"VIGIL_CUPTI": "/absent/libcupti.so"}}, "libcupti was not found"),
    ],
)
def test_an_empty_profile_has_one_specific_reason(how, reason):
    warnings = profile("idle", **how).warnings.splitlines()
    assert len(warnings) == 1 and reason in warnings[0]


def test_a_chosen_cupti_that_is_newer_than_the_driver_is_never_called():
    env = {"DOUBLE_DRIVER": "12020", "VIGIL_CUPTI": str(cupti())}
    assert "is newer than the driver" in profile("plain", fault="crashes", env=env).warnings


@pytest.mark.parametrize(
    ("driver", "runtime", "faults"),
    [
        (12020, None, {"13": "crashes", "12": None}),
        (11080, None, {"13": "crashes", "12": "crashes", "11.8": None}),
        (13000, "12", {"13": "crashes", "12": None}),
        (13000, "11.0", {"13": "crashes", "11.8": None}),
        (13000, "13", {"13": "old driver", "12": "no tracing", "11.8": None}),
    ],
)
def test_the_cupti_is_the_first_that_suits_the_program_and_the_driver(driver, runtime, faults):
    (folder := fresh()).mkdir()
    for release, fault in faults.items():
        (folder / f"libcupti.so.{release}").symlink_to(cupti(15, release, fault))
    env = {"DOUBLE_DRIVER": str(driver), "LD_LIBRARY_PATH": "", "CUDA_HOME": str(folder)}
    if runtime:
        env["LD_PRELOAD"] = str(folder / f"libcudart.so.{runtime}")
        run("cc", "-shared", "-xc", "/dev/null", "-o", env["LD_PRELOAD"])
    result = profile("plain", env=env)
    assert calls(result) == {SAXPY: 6} and result.warnings == ""


def test_another_tools_injection_is_left_alone():
    theirs = {"CUDA_INJECTION64_PATH": "theirs.so"}
    result = record("printenv", "CUDA_INJECTION64_PATH", options="--gpu", env=theirs)
    assert result.out == "theirs.so\n" and "names another tool" in result.warnings


@WITHOUT_DRIVER
def test_an_injection_without_a_driver_is_explained():
    result = record(build("gpu/injector"), options="--gpu --cpu")
    assert "no working NVIDIA driver" in result.warnings
    assert result.profile().total("main") >= 190 * MS


@WITHOUT_DRIVER
def test_a_real_cuda_program_without_a_driver_is_explained():
    program = fresh()
    libraries = Path(configured("CUDA_HEADERS")).parent / "lib64"
    flags = ("-cudart=shared", f"-Xlinker=-rpath,{libraries}")
    run(configured("NVCC"), *flags, WORKLOADS / "gpu/real.cu", "-o", program)
    result = record(program, options="--gpu", status=3)
    assert result.warnings.startswith(
        "The program uses CUDA, but this machine has no NVIDIA driver"
    )


@WITHOUT_DRIVER
def test_the_check_on_hardware_does_not_pass_without_it():
    assert "NOT VERIFIED" in run(sys.executable, ROOT / "scripts/verify_cuda.py", status=1).err
