"""A pytest plug-in that runs the main system tests on Debian's arm64 kernel, under qemu.

Compilers run here, as cross compilers. Every other command that a test waits for runs in the guest.
"""

import contextlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
import support  # noqa: E402
from guest import booted  # noqa: E402

CHOSEN = [
    r"test_aarch64",
    r"test_run.*(functions_that_spent_it|system_time_is_placed.*unprivileged|real_stripped_program)",
    r"test_wall.*(its_time_state_and_stack.*plain|descriptors_children)",
    r"test_heap.py.*(live_allocated_and_peak.*0.25|survives_a_failed_realloc|blamed_on_its_caller)",
    r"test_harmless.*changes_no_transfer.*(write\]|waitall)",
    r"test_callers.*(handler_on_its_own|large_frames.*timer|moved.*remap-timer)",
    r"test_stacks.*(go_has_names.*-s -w|go_stacks_cross.*(cgo|clock|signal|deep))",
    r"test_go.py.*(its_time_state_and_stack.*perf|preempted_at_any|goroutine_that_ran)",
    r"test_go_heap.*(every_record_equals|heap_collections_and_mutexes)",
    r"test_leaks.*(exactly_the_unreachable|sampled_blocks|cannot_know.*damaged)",
    r"test_python.*(qualified_names|callback_stands|waits_have_lines|small_objects_by_arena)",
    r"test_library.*each_phase_gets_its_files.*stop",
    r"test_survival.*every_ending.*(return|segv|exec)-plain",
    r"test_survival.*hostile.*(sigwait|eintr|swapcontext|small_stack|seccomp)-plain",
]
# These get a guest that is four times as fast, by its own clock. Vigil holds a Go program at its
# exit only if that comes within three seconds, and a brief goroutine must outlast its start-up.
NEED_SPEED = r"heap_collections_and_mutexes|goroutine_that_ran.ptrace"
COMPILERS = {"cc": "aarch64-linux-gnu-gcc", "g++": "aarch64-linux-gnu-g++"}
run_here, compiled_here, guests = support.run, support.compiled, []


def compiled(name, compiler, *words, env=None):
    if compiler in COMPILERS:  # Return addresses are signed.
        command = [COMPILERS[compiler], *words, "-mbranch-protection=standard", "-DSLOWEST_SPIN=32"]
        return compiled_here(name, *command, env=env)
    cross = {"GOARCH": "arm64", "CC": COMPILERS["cc"]}
    return compiled_here(name, compiler, *words, env={**(env or {}), **cross})


def run(*command, status=0, env=None, cwd=support.SCRATCH):
    if command[0] in COMPILERS.values() or Path(command[0]).name == "go":
        return run_here(*command, status=status, env=env, cwd=cwd)
    settings = [f"{name}={value}" for name, value in (env or {}).items() if name != "PATH"]
    words = [str(word) for word in command]
    script = f"cd {cwd} && exec {shlex.join(['env', *settings, *words])}"
    result = guests[-1].shell(script, status=None)
    if status is not None and status < 0 and result.status > 128:
        result.status = 128 - result.status
    assert status in (None, result.status), f"status {result.status}\n{result.out}\n{result.err}"
    return result


support.run, support.compiled, support.MACHINE = run, compiled, "aarch64"


@contextlib.contextmanager
def in_guest(**how):
    root = support.BUILD / "root"
    shutil.copytree(support.WORKLOADS, f"{root}{support.WORKLOADS}", dirs_exist_ok=True)
    with booted(os.environ.get("VIGIL_KERNEL", "bookworm"), "arm64", root=root, **how) as machine:
        guests.append(machine)
        yield machine
        guests.pop()


@pytest.fixture(scope="session", autouse=True)
def guest():
    with in_guest() as machine:
        yield machine


@pytest.fixture(autouse=True)
def speed(request):
    is_hurried = re.search(NEED_SPEED, request.node.nodeid)
    with in_guest(shift=0) if is_hurried else contextlib.nullcontext():
        yield


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if any(re.search(p, item.nodeid) for p in CHOSEN)]


def pytest_ignore_collect(collection_path):
    """Some other files run commands as they are imported, before there is a guest."""
    files = {re.match(r"\w+", pattern)[0] for pattern in CHOSEN}
    return collection_path.is_file() and collection_path.stem not in files
