"""The cost of blame: to a lock that nobody waits for, and to a program that fights over one."""

import statistics
import sys
from functools import partial

from measure import Command, alternate, compiled, ratio_text, run, vigil_run


def printed(command: Command) -> float:
    return float(run(command).stdout)


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 10
    free, fought = compiled("uncontended"), compiled("contended")
    times = alternate(
        {
            "alone": partial(printed, [free]),
            "profiled": partial(printed, [*vigil_run("--wall"), free]),
            "fought alone": partial(printed, [fought]),
            "fought profiled": partial(printed, [*vigil_run("--wall"), fought]),
        },
        rounds,
    )
    alone, profiled = (statistics.median(times[name]) for name in ("alone", "profiled"))
    print(
        f"locks: an uncontended lock and unlock take {alone:.2f} ns alone, "
        f"and {profiled - alone:.2f} ns more under Vigil (target 1)"
    )
    print(
        "locks: four threads that fight over one mutex take "
        f"{ratio_text(times['fought profiled'], times['fought alone'])} times as long"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
