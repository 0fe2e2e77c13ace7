"""A parent with no exec wrappers passes on an agent that suits children of every kind."""

import functools
import shutil

import pytest
from support import MACHINE, NO_GRAPHS, SCRATCH, Result, build, build_go, fresh, run

MUSL = ["-DRTLD_DEEPBIND=0"]
PARENTS = {
    "static": lambda: [build_go("parent.go")],
    "static, after a dynamic one": lambda: ["env", build_go("parent.go")],
    "dynamic Go": lambda: [build_go("parent.go", flags=("-ldflags=-linkmode=external",), cgo=True)],
}


@functools.cache
def vigil_behind_a_space():
    prefix = fresh(" with space")
    for part in ("bin", "lib"):
        shutil.copytree(SCRATCH / part, prefix / part, symlinks=True)
    return prefix / "bin/vigil"


@pytest.mark.parametrize("parent", PARENTS)
def test_a_32_bit_child_is_not_disturbed_and_the_others_are_profiled(parent):
    if MACHINE != "x86_64" or run(narrow := build("narrow", "-m32"), status=None).status:
        pytest.skip("this kernel runs no programs for i386")
    children = [narrow, build("own_calls"), build("own_calls", *MUSL, compiler="musl-gcc")]
    options = ["-q", "--heap", "--heap-rate", 1, "-o", folder := fresh()]
    command = [*PARENTS[parent](), *children]
    told = run(vigil_behind_a_space(), "run", *options, "--", *command, env=NO_GRAPHS)
    assert (told.out, told.err) == ("ok\n", "")
    assert Result(0, "", "", folder).profile("mem.pprof").total("held", kind="alloc_objects") == 10
