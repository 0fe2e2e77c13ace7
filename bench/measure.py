"""What the benchmarks share: the programs, alternating runs, and ratios with their intervals."""

import atexit
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("VIGIL_BUILD", ROOT / "build"))
VIGIL = BUILD / "bin/vigil"
WORKLOADS = ROOT / "tests/workloads"
SCRATCH = Path(tempfile.mkdtemp(prefix="vigil-bench-"))
OUT = SCRATCH / "out"
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

# At Vigil's rate, and with as much of each stack.
PERF_RECORD = "perf record -q -F 257 --call-graph dwarf,65528 -o perf.data".split()  # noqa: SIM905

# The shell notes when the program starts and ends, with no other child.
TIMER = [
    "/bin/bash",
    "-c",
    'set -e; echo $EPOCHREALTIME >began; "$@"; echo $EPOCHREALTIME >ended',
    "timer",
]

Result = TypeVar("Result")
Command = Sequence[str | Path]

# Student's t for a 95% interval, by degrees of freedom from 1; 2.1 serves beyond.
T_VALUES = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14]


def run(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, check=True, capture_output=True, errors="replace", cwd=SCRATCH)


def chosen(arguments: list[str], known: Collection[str], usual: int = 0) -> tuple[int, list[str]]:
    """The number among the arguments, and the words."""
    words = [word for word in arguments if not word.isdigit()]
    if unknown := [word for word in words if word not in known]:
        raise SystemExit(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    return next((int(word) for word in arguments if word.isdigit()), usual), words


def seconds(command: Command) -> float:
    began = time.perf_counter()
    run(command)
    return time.perf_counter() - began


def timer_times(folder: Path) -> tuple[float, float]:
    """When the program that TIMER ran in `folder` began and ended."""
    return float((folder / "began").read_text()), float((folder / "ended").read_text())


def vigil_run(*options: str) -> Command:
    return [VIGIL, "run", "-q", "-o", OUT, *options, "--"]


class OwnCost(NamedTuple):
    seconds: float
    megabytes: float


def own_cost(command: Command, *options: str) -> OwnCost:
    """Of the vigil process alone, reports included: read from it until it is a zombie."""
    peak = 0
    with subprocess.Popen(
        [*vigil_run(*options), *command], stdout=subprocess.DEVNULL, cwd=SCRATCH
    ) as vigil:
        folder = Path(f"/proc/{vigil.pid}")
        while found := re.search(r"VmHWM:\s+(\d+)", (folder / "status").read_text()):
            peak = int(found[1])
            time.sleep(0.002)
        user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    return OwnCost((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), peak * 1024 / 1e6)


def recorder_share(command: Command, after: float, length: float, *options: str) -> float:
    """Of one core, for all the recorder's threads and none of its children."""
    with subprocess.Popen([*vigil_run(*options), *command], stdout=subprocess.DEVNULL) as vigil:
        clock = ~vigil.pid << 3 | 2  # the kernel's number for a process's CPU clock
        time.sleep(after)
        before = time.clock_gettime(clock)
        time.sleep(length)
        used = time.clock_gettime(clock) - before
        assert vigil.poll() is None, "the program ended too soon"
    assert vigil.returncode == 0
    return used / length


def compiled(name: str, *flags: str) -> Path:
    program, source = SCRATCH / Path(name).name, WORKLOADS / f"{name}.c"
    if not program.exists():
        run(["cc", "-O2", "-g", "-pthread", f"-I{ROOT}/include", source, "-o", program, *flags])
    return program


def compiled_go(name: str) -> Path:
    if not (module := SCRATCH / f"go-{name}").exists():
        module.mkdir()
        shutil.copy(WORKLOADS / f"go/{name}.go", module)
        (module / "go.mod").write_text(
            f"module {name}\ngo 1.18\nrequire vigil v0.0.0\nreplace vigil => {ROOT / 'go'}\n"
        )
        subprocess.run(["env", "CGO_ENABLED=0", "go", "build"], check=True, cwd=module)
    return module / name


def python_peers() -> Path:
    """The folder with py-spy, and a Python that has memray. All are from conda-forge."""
    if not (prefix := BUILD / "python-peers").exists():
        packages = ["python=3.12", "py-spy", "memray"]
        run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages])
    return prefix / "bin"


def alternate(trials: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """Runs each trial once a round, starting one further on each time."""
    names = list(trials)
    results: dict[str, list[Result]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(trials[name]())
    return results


def ratio(values: Sequence[float], baseline: Sequence[float]) -> tuple[float, float]:
    """The geometric mean of the paired ratios, and half the width of its 95% interval."""
    logs = [math.log(value / base) for value, base in zip(values, baseline, strict=True)]
    if len(logs) == 1:
        return math.exp(logs[0]), math.inf
    t_value = T_VALUES[len(logs) - 2] if len(logs) - 2 < len(T_VALUES) else 2.1
    mean = math.exp(statistics.mean(logs))
    return mean, mean * t_value * statistics.stdev(logs) / math.sqrt(len(logs))


def ratio_text(values: Sequence[float], baseline: Sequence[float]) -> str:
    mean, half_width = ratio(values, baseline)
    return f"{mean:.3f} ±{half_width:.3f}"


def sqlite(rows: int = 400_000) -> Command:
    return ["sqlite3", ":memory:", (WORKLOADS / "query.sql").read_text().replace("ROWS", str(rows))]


def xz() -> Command:
    numbers = SCRATCH / "numbers"
    numbers.write_text("".join(f"{n * n}\n" for n in range(550_000)))
    return ["xz", "-T2", "--block-size=1MiB", "-c", numbers]


def python() -> Command:
    step = "json.loads(json.dumps([{'k': i} for i in range(30000)]))"
    return ["/usr/bin/python3", "-c", f"import json\nfor _ in range(80): {step}"]


def cxx() -> Command:
    source = SCRATCH / "heavy.cc"
    source.write_text(
        "#include <regex>\n"
        'bool f(std::string s) { return std::regex_match(s, std::regex("a+")); }\n'
    )
    return ["c++", "-g", "-c", source, "-o", "/dev/null"]


def make() -> Command:
    sources = sorted((ROOT / "src").glob("[bprw]*/*.c"))
    recipes = "".join(
        f"t{n}:\n\tcc -O1 -w -D_GNU_SOURCE -DEMBED_ROOT= -I{ROOT}/src -S {path} -o /dev/null\n"
        for n, path in enumerate(sources)
        if "assets" not in path.name
    )
    goals = " ".join(line[:-1] for line in recipes.splitlines() if line.endswith(":"))
    (SCRATCH / "Makefile").write_text(f"all: {goals}\n{recipes}")
    return ["make", "-s", "-j2", "-f", SCRATCH / "Makefile"]


def redis() -> Command:
    """The server and its load, on loopback. Both are under the profiler."""
    # It appears only once the server has the port, so no other server ever gets the load.
    socket = "redis.socket"
    return [
        "sh", "-c",
        f"rm -f {socket}; port=$((20000 + $$ % 10000)); "
        f"redis-server --bind 127.0.0.1 --port $port --unixsocket {socket} --save '' & "
        f"while [ ! -S {socket} ]; do kill -0 $! || exit 1; sleep 0.01; done; "
        "redis-benchmark -h 127.0.0.1 -p $port -q -n 100000 -t set,get; "
        f"redis-cli -s {socket} shutdown; wait",
    ]  # fmt: skip


PROGRAMS: dict[str, Callable[[], Command]] = {
    "sqlite3": sqlite, "xz": xz, "python3": python, "c++": cxx, "make": make, "redis": redis,
    "go": lambda: [compiled_go("busy"), "trees"],
    "go-mutex": lambda: [compiled_go("busy"), "contend"],
    "orders": lambda: [python_peers() / "python", WORKLOADS / "python/orders.py"],
}  # fmt: skip
