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
from pprof_file import Profile

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
BUILD = Path(os.environ.get("VIGIL_BUILD", ROOT / "build"))
MS, MIB = 10**6, 1 << 20
IS_ROOT = os.getuid() == 0
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []

# The build is copied here, where an unprivileged user can reach it. conftest.py removes it.
SCRATCH = Path(tempfile.mkdtemp(prefix="vigil-test-"))
SCRATCH.chmod(0o1777)
for part in ("bin", "lib", "libexec"):
    if (BUILD / part).is_dir():
        shutil.copytree(BUILD / part, SCRATCH / part, symlinks=True)
VIGIL = SCRATCH / "bin/vigil"
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
_serial = itertools.count()


def fresh(suffix=""):
    """A path that nothing uses yet."""
    return SCRATCH / f"t{next(_serial)}{suffix}"


@dataclass
class Result:
    status: int  # minus the signal's number if killed
    out: str
    err: str
    folder: Path = None

    def profile(self, name="cpu.pprof"):
        return Profile(self.folder / name)

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def warnings(self):
        return "\n".join(self.summary["warnings"])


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


def finish(child, status=0, feed=None):
    """Waits for a started command. `status` None accepts any."""
    try:
        out, err = child.communicate(feed, timeout=180)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        raise
    assert status in (None, child.returncode), f"status {child.returncode}\n{out}\n{err}"
    return Result(child.returncode, out, err)


def run(*command, status=0, **how):
    return finish(start(*command, **how), status)


def record(*command, options="", under=(), **how):
    folder = fresh()
    result = run(*under, VIGIL, "run", "-o", folder, *options.split(), "--", *command, **how)
    result.folder = folder
    return result


@functools.cache
def build(source, *flags, compiler="cc"):
    """Compiles tests/workloads/SOURCE (.c if it has no suffix), once for each set of flags."""
    path = WORKLOADS / source
    path = path if path.suffix else path.with_suffix(".c")
    program = fresh() / path.stem
    program.parent.mkdir()
    run(compiler, "-O2", "-g", "-pthread", f"-I{ROOT}/include", path, "-o", program, *flags)
    return program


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
def perf_works():
    """Many hosts refuse perf events to everyone but root, or to root too."""
    probe = run(VIGIL, "run", "-q", "-o", fresh(), "--engine", "perf", "true", status=None)
    return probe.status == 0


def engine_option(engine):
    if engine == "perf" and not perf_works():
        pytest.skip("this host refuses perf events")
    return f"--engine {engine}"
