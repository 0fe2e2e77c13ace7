"""What Vigil and its peers cost real programs: slowdown.py [PAIRS] [PROGRAM, TOOL or GROUP...].

Each tool is paired with a bare run. A group sets Vigil beside the peers that do the same job. With
no tool or group it measures Vigil's defaults, and with no program all that the tool can profile.
"""

import statistics
import sys
from collections.abc import Callable, Collection
from typing import NamedTuple

from measure import (
    PERF_RECORD,
    PROGRAMS,
    TIMER,
    Command,
    chosen,
    own_cost,
    python_peers,
    ratio,
    ratio_text,
    vigil_run,
)
from turns import TURN, in_turns

NATIVE = ("sqlite3", "xz", "python3", "c++", "make", "redis")
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]


class Tool(NamedTuple):
    around: Callable[[Command], Command]
    programs: Collection[str] = PROGRAMS
    bare: Command = ()  # what the bare run has too
    turn: float | None = TURN


def before(*prefix: object) -> Callable[[Command], Command]:
    return lambda program: [*map(str, prefix), *TIMER, *program]


def perf(program: Command) -> Command:
    """It would take a stop of its child for the end, if it heard of it."""
    record = f"env --block-signal=CHLD {' '.join(PERF_RECORD)} -- env --default-signal=CHLD"
    script = f'{record} "$@" && perf report --stdio --no-inline -i perf.data'
    return ["sh", "-c", script, "sh", *TIMER, *program]


def py_spy(program: Command) -> Command:
    """It fails if its child is gone before it waits for it, so its picture is the proof."""
    script = 'rm -f spy.svg; "$@"; test -s spy.svg'
    record = [python_peers() / "py-spy", "record", "--native", "-o", "spy.svg", "--"]
    return ["sh", "-c", script, "sh", *map(str, record), *program]


def memray(program: Command) -> Command:
    return [program[0], "-m", "memray", "run", "-qf", "--native", "-o", "memray.bin", *program[1:]]


TOOLS = {
    "vigil": Tool(before(*vigil_run())),
    "vigil-perf": Tool(before(*vigil_run("--engine", "perf"))),
    "control": Tool(before()),  # a second bare run, which shows the method's own error
    "vigil-cpu": Tool(before(*vigil_run("--cpu"))),
    "gperftools": Tool(
        before("env", "LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=cpu", "CPUPROFILE_FREQUENCY=257"),
        NATIVE,
    ),
    "perf": Tool(perf),
    "vigil-heap": Tool(before(*vigil_run("--heap"))),
    "jemalloc": Tool(before(*JEMALLOC, "MALLOC_CONF=prof:true,prof_final:true"), NATIVE, JEMALLOC),
    # It follows no children.
    "heaptrack": Tool(lambda program: ["heaptrack", "-o", "heap", *program], NATIVE[:3]),
    "pprof": Tool(before("env", "UNDER_PPROF=1"), ["go", "go-mutex"]),
    # After a stop it would make up for the samples that it has missed.
    "py-spy": Tool(py_spy, ["orders"], turn=None),
    "memray": Tool(memray, ["orders"]),
}
GROUPS = {
    "cpu-peers": (["vigil-cpu", "gperftools", "perf"], NATIVE),
    "heap-peers": (["vigil-heap", "jemalloc", "heaptrack"], NATIVE),
    "go-peers": (["vigil", "pprof"], ["go", "go-mutex"]),
    "python-peers": (["vigil", "py-spy", "memray"], ["orders"]),
}


def measure(name: str, tools: list[str], pairs: int) -> dict[str, tuple[float | None, float]]:
    """For each tool, the ratios of the program's own time, if it has one, and of the whole."""
    program, ratios = PROGRAMS[name](), {}
    print(f"  {name}", flush=True)
    for each in tools:
        tool = TOOLS[each]
        bare, under = in_turns(before(*tool.bare)(program), tool.around(program), pairs, tool.turn)
        own = ratio(under.own, bare.own)[0] if under.own else None
        ratios[each] = own, ratio(under.whole, bare.whole)[0]
        print(
            f"    {each:11} program {ratio_text(under.own, bare.own) if own else '':12}   "
            f"whole command {ratio_text(under.whole, bare.whole)}   "
            f"of {statistics.median(bare.whole):.1f} s" + ", not in turns" * (not tool.turn),
            flush=True,
        )
    if "vigil" in tools:
        cost = own_cost(program)
        print(f"    The recorder takes {cost.seconds:.2f} s of CPU and {cost.megabytes:.0f} MB.")
    return ratios


def main(arguments: list[str]) -> None:
    pairs, words = chosen(arguments, [*PROGRAMS, *TOOLS, *GROUPS], 4)
    groups = [GROUPS[word] for word in words if word in GROUPS]
    loose = [word for word in words if word in TOOLS] or ([] if groups else ["vigil"])
    results = []
    print(f"slowdown: over the bare run, in {pairs} pairs, with 95% intervals")
    for name in [word for word in words if word in PROGRAMS] or PROGRAMS:
        asked = loose + [tool for tools, programs in groups if name in programs for tool in tools]
        if tools := [tool for tool in TOOLS if tool in asked and name in TOOLS[tool].programs]:
            results.append(measure(name, tools, pairs))
    for tool in TOOLS:
        if len(its := [result[tool] for result in results if tool in result]) > 1:
            owns, wholes = [own for own, _ in its if own], [whole for _, whole in its]
            print(
                f"  {tool}, geometric mean of {len(its)} programs: "
                + (f"program {statistics.geometric_mean(owns):.3f}, " if owns else "")
                + f"whole command {statistics.geometric_mean(wholes):.3f}"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
