"""Go 1.18 to 1.26, from conda-forge: what is found in each, and the tests that depend on it."""

import os
import sys

import pytest
from support import BUILD, ROOT, WORKLOADS, fresh, run

RELEASES = [f"1.{minor}" for minor in range(18, 27)]
BUILDS = ["-ldflags=", "-buildmode=pie", "-gcflags=all=-N -l"]
CHOSEN = "heap_collections or equals or writes_each_phase or labels or stripped_programs"


@pytest.mark.parametrize("release", RELEASES)
def test_a_release(release):
    if not (prefix := BUILD / "conda" / f"go-{release}").exists():
        run("micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", f"go-nocgo={release}")
    go = prefix / "go/bin/go"
    env = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "VIGIL_TEST_GO": str(go)}
    for flag in BUILDS:
        run(go, "build", flag, "-o", program := fresh(), WORKLOADS / "go/heap.go", env=env)
        run(BUILD / "unit-tests/go_layout", program, cwd=ROOT)
        os.remove(program)
    files = [f"tests/system/test_go{part}.py" for part in ("", "_heap")]
    run(sys.executable, "-m", "pytest", "-q", *files, "-k", CHOSEN, env=env, cwd=ROOT)
