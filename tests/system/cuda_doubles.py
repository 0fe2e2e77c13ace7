"""Runs CUDA work against doubles of the driver and of CUPTI."""

import functools
import re

from support import BUILD, LIBRARY, WORKLOADS, build, fresh, record, run

SAXPY = "math::saxpy<float>"
MIXED = {"memcpyHtoD": 1, SAXPY: 14, "reduce": 13, "memcpyPtoP": 1, "memset": 3}


def configured(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def headers():
    return [f"-isystem{configured(name)}" for name in ("CUDA_HEADERS", "CUPTI_HEADERS")]


def build_library(source, path, *flags):
    path.parent.mkdir()
    options = ("-O2", "-g", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", *headers())
    run("cc", *options, WORKLOADS / "gpu" / source, "-o", path, *flags)
    return path


@functools.cache
def driver():
    return build_library("driver_double.c", fresh() / "libcuda.so.1")


@functools.cache
def cupti(version=None, release="13", fault=None):
    flags = [f"-DVERSION={version}"] * bool(version) + [f'-DFAULT="{fault}"'] * bool(fault)
    return build_library("cupti_double.c", fresh() / f"libcupti.so.{release}", driver(), *flags)


def streams():
    return build("gpu/streams", *headers(), driver(), f"-Wl,-rpath,{driver().parent}", *LIBRARY)


def doubles(version=None, fault=""):
    return {"LD_LIBRARY_PATH": str(cupti(version).parent), "DOUBLE_FAULT": fault}


def profile(mode, options="--gpu", version=None, fault="", env=None, **how):
    environment = {**doubles(version, fault), **(env or {})}
    result = record(streams(), mode, options=options, env=environment, **how)
    assert result.out == ""
    return result
