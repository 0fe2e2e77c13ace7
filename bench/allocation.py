"""The cost of a malloc and free pair, sampled and exact, and of a phase marker."""

import re
import statistics
import sys
from functools import partial

from measure import BUILD, Command, alternate, compiled, ratio_text, run, vigil_run

PAIRS = "5000000"


def instructions(prefix: Command) -> float:
    """For one pair: the difference between two lengths of run, under callgrind."""
    counts = []
    for pairs in (1_000_000, 3_000_000):
        callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
        report = run([*prefix, *callgrind, compiled("churn"), str(pairs)]).stderr
        counts.append(int(re.findall(r"Collected : (\d+)", report)[0]))
    return (counts[1] - counts[0]) / 2e6


def printed_time(command: Command) -> float:
    return float(re.findall(r"^[\d.]+$", run(command).stdout, re.M)[0])


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 25
    extra = instructions(vigil_run("--heap", "--heap-rate", "512KiB")) - instructions([])
    print(f"allocation: {extra:.1f} more instructions a pair at the coarsest rate (target 30)")
    prefixes: dict[str, Command] = {
        "alone": [],
        "sampled": vigil_run("--heap"),
        "exact": vigil_run("--heap", "--heap-rate", "1"),
        "heaptrack": ["heaptrack", "-o", "heaptrack"],
    }
    times = alternate(
        {
            name: partial(printed_time, [*prefix, compiled("churn"), PAIRS])
            for name, prefix in prefixes.items()
        },
        rounds,
    )
    print(
        "allocation: ns a pair: "
        + ", ".join(f"{name} {statistics.median(times[name]):.0f}" for name in times)
    )
    print(
        f"allocation: exact mode is {ratio_text(times['heaptrack'], times['exact'])} "
        f"times as fast as heaptrack (target 2)"
    )
    marks = compiled("marks", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lvigil")
    idle, busy = (
        statistics.median(printed_time([*prefix, marks]) for _ in range(3))
        for prefix in ([], vigil_run())
    )
    print(
        f"allocation: a phase marker takes {busy:.0f} ns while recording (target 1,000), "
        f"{idle:.1f} ns when not"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
