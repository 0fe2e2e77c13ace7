"""The CUDA plug-in with the headers and the CUPTI of several releases, from conda-forge."""

import shutil

import pytest
from cuda_doubles import MIXED, profile
from gpu_support import calls
from support import BUILD, MS, ROOT, SCRATCH, build, fresh, record, run

PACKAGES = ["cuda-cupti", "cuda-cupti-dev", "cuda-cudart-dev_linux-64", "cuda-driver-dev_linux-64"]


@pytest.fixture(scope="module", params=["12.1", "12.9", "13.2"])
def toolkit(request):
    release = request.param
    place = BUILD / f"cuda-{release}"
    compiler_headers = "cuda-nvcc-dev_linux-64" if release == "12.1" else "cuda-crt-dev_linux-64"
    if not place.exists():
        wanted = [f"{name}={release}" for name in (*PACKAGES, compiler_headers)]
        run("micromamba", "create", "-yq", "--no-deps", "-p", place, "-c", "conda-forge", *wanted)
    return place / "targets/x86_64-linux"


def test_the_plug_in_builds_with_its_headers_and_reads_old_and_new_records(toolkit):
    folder, headers = fresh(), toolkit / "include"
    flags = [f"-DCUDA_HEADERS={headers}", f"-DCUPTI_HEADERS={headers}", "-DVIGIL_WERROR=ON"]
    run("cmake", "-S", ROOT, "-B", folder, *flags)
    run("cmake", "--build", folder, "--target", "vigil-cuda")
    shutil.copy(folder / "lib/libvigil-cuda.so", SCRATCH / "lib")
    for version in (15, None):
        result = profile("mixed", version=version)
        assert calls(result) == MIXED and result.summary["phases"][0]["gpu_ns"] == 50 * MS
    counted = profile("plain", "--gpu-instructions")
    can_count = (headers / "cupti_sass_metrics.h").exists()
    assert ("6,000 warp instructions" if can_count else "lacks the SASS") in counted.err


@pytest.mark.parametrize("has_stub", [False, True])
def test_its_cupti_leaves_a_program_with_no_working_driver_unharmed(toolkit, has_stub):
    env = {"VIGIL_CUPTI": str(toolkit / "lib/libcupti.so")}
    if has_stub:
        env["LD_PRELOAD"] = str(toolkit / "lib/stubs/libcuda.so")
    assert "no working NVIDIA driver" in record(build("gpu/injector"), options="--gpu", env=env).err


def test_its_cupti_is_not_called_with_an_older_driver(toolkit):
    env = {"VIGIL_CUPTI": str(toolkit / "lib/libcupti.so"), "DOUBLE_DRIVER": "11080"}
    assert "is newer than the driver" in profile("plain", env=env).warnings


def test_its_cupti_does_not_crash_with_the_first_driver_of_cuda_13(toolkit):
    env = {"LD_PRELOAD": str(toolkit / "lib/libcupti.so"), "DOUBLE_DRIVER": "13000"}
    is_12 = (toolkit / "lib/libcupti.so.12").exists()
    assert ("refused" if is_12 else "Update the driver") in profile("plain", env=env).warnings


def test_a_cupti_of_cuda_12_is_found_under_cuda_home_and_its_refusal_is_named(toolkit):
    env = {"CUDA_HOME": str(toolkit), "DOUBLE_DRIVER": "12090", "LD_LIBRARY_PATH": ""}
    said = profile("plain", env=env).warnings
    is_12 = (toolkit / "lib/libcupti.so.12").exists()
    assert (f"{toolkit}/lib/libcupti.so.12 refused" if is_12 else "was not found") in said
