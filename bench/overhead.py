"""The cost to real programs, beside the peers: overhead.py [ROUNDS] [PROGRAM or TOOL...]."""

import statistics
import sys
import time
from functools import partial

from measure import (
    PERF_RECORD,
    PROGRAMS,
    SCRATCH,
    TIMER,
    Command,
    alternate,
    own_cost,
    ratio,
    ratio_text,
    run,
    timer_times,
    vigil_run,
)

TOOLS: dict[str, Command] = {
    "vigil": vigil_run(),
    "vigil-timer": vigil_run("--engine", "timer"),
    "perf": [*PERF_RECORD, "--"],
    "gperftools": ["env", "LD_PRELOAD=libprofiler.so.0", "CPUPROFILE=gperftools.cpu"],
    "jemalloc": ["env", "LD_PRELOAD=libjemalloc.so.2", "MALLOC_CONF=prof:true,prof_final:true"],
    "heaptrack": ["heaptrack", "-o", "heaptrack"],
}
REPORTS: dict[str, Command] = {
    "perf": ["perf", "report", "--stdio", "--no-inline", "-i", "perf.data"]
}


def trial(tool: str, program: Command) -> tuple[float, float]:
    """The program's own time, and that of the whole command with its report."""
    prefix = TOOLS.get(tool, [])
    # heaptrack follows no children, so it goes inside the timer and has no figure of its own.
    command = [*TIMER, *prefix, *program] if tool == "heaptrack" else [*prefix, *TIMER, *program]
    began = time.perf_counter()
    run(command)
    if tool in REPORTS:
        run(REPORTS[tool])
    whole = time.perf_counter() - began
    first, last = timer_times(SCRATCH)
    return last - first, whole


def main(arguments: list[str]) -> None:
    rounds = next((int(word) for word in arguments if word.isdigit()), 9)
    programs = [name for name in PROGRAMS if name in arguments] or list(PROGRAMS)
    tools = [name for name in TOOLS if name in arguments] or list(TOOLS)
    slowdowns: dict[str, list[float]] = {tool: [] for tool in tools}
    print(f"overhead: over the bare run, in {rounds} alternating rounds, with 95% intervals")
    for name in programs:
        program = PROGRAMS[name]()
        results = alternate(
            {tool: partial(trial, tool, program) for tool in ["bare", *tools]}, rounds
        )
        bare_own, bare_whole = zip(*results["bare"], strict=True)
        cost = own_cost(program)
        print(
            f"  {name} ({statistics.median(bare_whole):.1f} s; Vigil itself takes "
            f"{cost.seconds:.2f} s of CPU and {cost.megabytes:.0f} MB)"
        )
        for tool in tools:
            own, whole = zip(*results[tool], strict=True)
            slowdowns[tool].append(ratio(own, bare_own)[0])
            print(
                f"    {tool:12} program {ratio_text(own, bare_own)}   "
                f"whole command {ratio_text(whole, bare_whole)}",
                flush=True,
            )
    for tool in tools:
        print(
            f"  {tool}: geometric mean of the programs' own time "
            f"{statistics.geometric_mean(slowdowns[tool]):.3f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
