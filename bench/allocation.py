"""The cost of a malloc and free pair, sampled and exact, and of a phase marker:
allocation.py [ROUNDS] [PART...]."""

import re
import statistics
import sys
from functools import partial

from measure import BUILD, Command, alternate, chosen, compiled, ratio_text, run, vigil_run
from turns import in_turns

PAIRS = 6_000_000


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


def sampled(rounds: int) -> None:
    extra = instructions(vigil_run("--heap", "--heap-rate", "512KiB")) - instructions([])
    print(f"allocation: {extra:.1f} more instructions a pair at the coarsest rate")
    churn: Command = [compiled("churn"), str(PAIRS)]
    commands = {"alone": churn, "sampled": [*vigil_run("--heap"), *churn]}
    times = alternate({name: partial(printed_time, commands[name]) for name in commands}, rounds)
    alone, under = (statistics.median(each) for each in times.values())
    print(f"allocation: a pair takes {alone:.0f} ns alone, and {under:.0f} sampled")


def exact(rounds: int) -> None:
    """By the whole command, since both tools may go on after the program."""
    churn: Command = [compiled("churn"), str(PAIRS)]
    prefix = vigil_run("--heap", "--heap-rate", "1")
    ours, theirs = in_turns([*prefix, *churn], ["heaptrack", "-o", "heap", *churn], rounds)
    own, peer = (statistics.median(each.whole) / PAIRS * 1e9 for each in (ours, theirs))
    print(
        f"allocation: an exact pair takes {own:.0f} ns, and {peer:.0f} under heaptrack: "
        f"{ratio_text(ours.whole, theirs.whole)} of it"
    )


def marker(rounds: int) -> None:
    marks = compiled("marks", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lvigil")
    idle, busy = (
        statistics.median(printed_time([*prefix, marks]) for _ in range(rounds))
        for prefix in ([], vigil_run())
    )
    print(f"allocation: a phase marker takes {busy:.0f} ns while recording, {idle:.1f} ns when not")


PARTS = {"sampled": sampled, "exact": exact, "marker": marker}

if __name__ == "__main__":
    count, parts = chosen(sys.argv[1:], PARTS, 5)
    for part in parts or PARTS:
        PARTS[part](count)
