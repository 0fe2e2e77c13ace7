"""cpython.py [SUITE...]: CPython's own tests of signals, processes and threads must give the same
result, case by case, under each engine as alone."""

import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from support import SCRATCH, VIGIL, fresh, perf_works, start  # noqa: E402

SUITES = ["test_signal", "test_subprocess", "test_threading", "test_os", "test_select"]


def results(suite, engine=None):
    """{case: "passed", "skipped", "failure" or "error"}"""
    report = fresh(".xml")
    prefix = [VIGIL, "run", "-q", "-o", fresh(), "--engine", engine, "--"] if engine else []
    child = start(*prefix, sys.executable, "-m", "test", "--junit-xml", report, suite)
    try:
        child.communicate(timeout=900)
    except subprocess.TimeoutExpired:
        child.kill()
        raise
    return {
        case.get("name"): next(
            (part.tag for part in case if part.tag in ("skipped", "failure", "error")), "passed"
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


def differences(suite, engines):
    with ThreadPoolExecutor() as pool:
        alone, *profiled = pool.map(lambda engine: results(suite, engine), [None, *engines])
    assert "passed" in alone.values(), f"{suite} did not run"
    found = [
        f"  {case}: {alone.get(case)} alone, {outcome.get(case)} under the {engine} engine"
        for engine, outcome in zip(engines, profiled, strict=True)
        for case in sorted({*alone, *outcome})
        if alone.get(case) != outcome.get(case)
    ]
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(alone.values()).items())
    print(f"cpython: {suite}: {counts}; {len(found)} differences", *found, sep="\n", flush=True)
    return len(found)


def main(*suites):
    engines = ["perf", "timer"] if perf_works() else ["timer"]
    print(f"cpython: under the engines {', '.join(engines)}")
    return sum(differences(suite, engines) for suite in suites or SUITES) > 0


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    finally:
        shutil.rmtree(SCRATCH)
