"""Builds workloads and runs Vigil on them."""

import functools
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from build_cache import kept
from pprof_file import Profile

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
BUILD = Path(os.environ.get("VIGIL_BUILD", ROOT / "build"))
MS, MIB = 10**6, 1 << 20
MACHINE = os.uname().machine  # on which the commands run
IS_ROOT = os.getuid() == 0
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []
# On one CPU, whatever holds up the recorder holds up the program too.
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]

# The build is copied here, where an unprivileged user can reach it. conftest.py removes it.
SCRATCH = Path(tempfile.mkdtemp(prefix="vigil-test-"))
SCRATCH.chmod(0o1777)
for part in ("bin", "lib", "libexec"):
    if (BUILD / part).is_dir():
        shutil.copytree(BUILD / part, SCRATCH / part, symlinks=True)
VIGIL = SCRATCH / "bin/vigil"
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
_serial = itertools.count()

# Graphviz takes a third of a short run's time. In this environment it fails at once.
(SCRATCH / "no-graphs").mkdir()
(SCRATCH / "no-graphs/dot").symlink_to(shutil.which("false"))
NO_GRAPHS = {"PATH": f"{SCRATCH}/no-graphs:{os.environ['PATH']}"}


def fresh(suffix=""):
    """A path that nothing uses yet."""
    return SCRATCH / f"t{next(_serial)}{suffix}"


@dataclass
class Result:
    status: int  # minus the signal's number if killed
    out: str
    err: str
    folder: Path = None
    has_graphs: bool = True

    def profile(self, name="cpu.pprof"):
        return Profile(self.folder / name)

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def warnings(self):
        return "\n".join(
            warning
            for warning in self.summary["warnings"]
            if self.has_graphs or not warning.startswith("Call graphs are missing")
        )


def _default_signals():
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def start(*command, env=None, cwd=SCRATCH, stdin=subprocess.DEVNULL):
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, "DEBUGINFOD_URLS": "", **(env or {})},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
        preexec_fn=_default_signals,
    )


def finish(child, status=0, feed=None, patience=180):
    """Waits for a started command. `status` None accepts any."""
    try:
        out, err = child.communicate(feed, timeout=patience)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        raise
    assert status in (None, child.returncode), f"status {child.returncode}\n{out}\n{err}"
    return Result(child.returncode, out, err)


def run(*command, status=0, **how):
    return finish(start(*command, **how), status)


def record(*command, options="", under=(), graphs=False, env=None, **how):
    """Runs `command` under Vigil. Call graphs are laid out only if `graphs` asks for them."""
    folder, env = fresh(), {**({} if graphs else NO_GRAPHS), **(env or {})}
    words = [*under, VIGIL, "run", "-o", folder, *options.split(), "--", *command]
    result = run(*words, env=env, **how)
    result.folder, result.has_graphs = folder, graphs
    return result


def compiled(name, *command, env=None):
    """The file `name`, which a compiler's `command` makes when its path is put after `-o`.
    It is kept in the build folder until a file that the command names, or a header, changes."""
    words, place = [str(word) for word in command], fresh()

    def make(folder):
        at = words.index("-o")
        run(*words[: at + 1], folder / name, *words[at + 1 :], env=env)

    if any(str(SCRATCH) in word for word in words):  # It would be of no use to another process.
        place.mkdir()
        make(place)
    else:
        named = [Path(word) for word in words[1:] if word.startswith("/") and os.path.isfile(word)]
        headers = sorted([*WORKLOADS.rglob("*.h"), *(ROOT / "include").rglob("*.h")])
        shutil.copytree(
            kept(BUILD / "workloads", [*words, name, env], named + headers, make), place
        )
    return place / name


@functools.cache
def build(source, *flags, compiler="cc"):
    """Compiles tests/workloads/SOURCE (.c if it has no suffix), once for each set of flags."""
    path = WORKLOADS / source
    path = path if path.suffix else path.with_suffix(".c")
    usual = ["-O2", "-g", "-pthread", f"-I{ROOT}/include"]
    return compiled(path.stem, compiler, *usual, path, "-o", *flags)


@functools.cache
def build_go(*sources, flags=(), go="go", cgo=False):
    """Compiles files of tests/workloads/go: statically, or with `cgo` dynamically."""
    paths = [WORKLOADS / "go" / source for source in sources]
    env = {"CGO_ENABLED": str(int(cgo)), "CC": "cc", "GOTOOLCHAIN": "local"}
    return compiled(paths[0].stem, go, "build", *flags, "-o", *paths, env=env)


def short_split(*flags, **how):
    """300 ms in heavy and 100 ms in light, for tests of something else than precision."""
    return build("split", "-DROUNDS=1", *flags, **how)


@functools.cache
def output_alone(*command):
    return run(*command).out


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def near(want, slack):
    """Compares equal to anything within `slack` (a fraction) of `want`."""
    return pytest.approx(want, rel=slack, abs=0)


def host(name):
    """The prefix that runs a command as this user, an unprivileged one, or one denied perf too."""
    return {"plain": [], "unprivileged": NOBODY, "no-perf": [*NOBODY, build("no_perf")]}[name]


HOSTS = ("plain", "unprivileged", "no-perf")
LIBRARY = (f"-L{SCRATCH}/lib", f"-Wl,-rpath,{SCRATCH}/lib", "-Wl,--as-needed", "-lvigil")


@functools.cache
def perf_works(where="plain"):
    """Many hosts refuse perf events to everyone but root, or to root too."""
    return record("true", options="--cpu --engine perf", under=host(where), status=None).status == 0


def engine_option(engine):
    if engine == "perf" and not perf_works():
        pytest.skip("this host refuses perf events")
    return f"--engine {engine}"
