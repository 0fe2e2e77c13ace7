"""From a program's exit to the prompt, when it has 500 MB of debug data, beside perf report.

The program is one template-heavy C++ unit, linked as often as that takes. Every tenth copy runs."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import SCRATCH, alternate, ratio_text, run, vigil_run

DEBUG_BYTES = 500_000_000
PERF_PATIENCE = 120
UNIT = r"""
#include <map>
#include <regex>
extern "C" void offer(long (*)());
static long work() {
    std::map<std::string, long> seen;
    const std::regex pattern("([0-9]+)(1|3|7)([0-9]*)");
    std::smatch match;
    for (long i = 0; i < 100000; i++) {
        const std::string text = std::to_string(i * i);
        if (std::regex_search(text, match, pattern))
            seen[match[3]]++;
    }
    return seen.size();
}
static const int offered = (offer(work), 0);
"""
MAIN = r"""
#include <stdio.h>
#include <time.h>
static long (*works[10000])(void);
static int count;
void offer(long (*work)(void)) { works[count++] = work; }
int main(void) {
    struct timespec now;
    for (int i = 0; i < count; i += 10)
        works[i]();
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
}
"""


def debug_bytes(path: Path) -> int:
    rows = [line.split() for line in run(["size", "-A", path]).stdout.splitlines()]
    return sum(int(row[1]) for row in rows if row and row[0].startswith(".debug"))


def build() -> Path:
    (SCRATCH / "unit.cc").write_text(UNIT)
    (SCRATCH / "main.c").write_text(MAIN)
    run(["c++", "-O2", "-g", "-fno-gnu-unique", "-c", "unit.cc"])
    run(["ld", "-r", "--force-group-allocation", "unit.o", "-o", "whole.o"])
    run(["objcopy", "--keep-global-symbol=none", "whole.o", "private.o"])
    run(["cc", "-O2", "-c", "main.c"])

    def link(copies: int) -> int:
        run(["c++", "main.o", *["private.o"] * copies, "-o", "large"])
        return debug_bytes(SCRATCH / "large")

    link(DEBUG_BYTES // (link(2) - link(1)) + 1)
    return SCRATCH / "large"


def vigil_wait(program: Path) -> float:
    ended = float(run([*vigil_run(), program]).stdout)
    return time.monotonic() - ended


def perf_wait(program: Path) -> float:
    """perf's build-id cache is left out: copying the program there is no part of its report."""
    record = ["perf", "record", "-q", "-N", "-F", "257", "--call-graph", "dwarf", "-o", "perf.data"]
    run([*record, program])
    began = time.monotonic()
    report = ["perf", "report", "--stdio", "--inline", "-i", "perf.data"]
    try:
        run(["timeout", str(PERF_PATIENCE), *report])
    except subprocess.CalledProcessError:
        if time.monotonic() - began < PERF_PATIENCE:
            raise
    return time.monotonic() - began


def main(arguments: list[str]) -> None:
    program = build()
    times = alternate(
        {"vigil": lambda: vigil_wait(program), "perf": lambda: perf_wait(program)},
        int(arguments[0]) if arguments else 3,
    )
    ours, theirs = (statistics.median(times[name]) for name in ("vigil", "perf"))
    print(
        f"debug_data: with {debug_bytes(program) / 1e6:.0f} MB, the prompt returns after "
        f"{ours:.2f} s; perf report {'was stopped after' if theirs >= PERF_PATIENCE else 'takes'} "
        f"{theirs:.1f} s: {ratio_text(times['vigil'], times['perf'])} (target 0.2)"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
