"""What ten times the duration, threads or allocations cost Vigil: its CPU time and its memory."""

import sys

from measure import Command, compiled, own_cost, sqlite


def repeated(count: int) -> Command:
    *shell, query = sqlite(300_000)
    return [*shell, *[query, ".open :memory:"] * count]


def main(arguments: list[str]) -> None:
    del arguments
    pairs = {
        "duration": [own_cost(repeated(count)) for count in (3, 30)],
        "threads": [own_cost([compiled("waits"), "pool", n, "5"]) for n in ("500", "5000")],
        "allocations": [
            own_cost([compiled("churn"), n], "--heap-rate", "1") for n in ("5000000", "50000000")
        ],
    }
    for name, (small, large) in pairs.items():
        print(
            f"scaling: ten times the {name}: {small.seconds:.2f} to {large.seconds:.2f} s of CPU "
            f"({large.seconds / small.seconds:.1f} times; target 10), "
            f"{small.megabytes:.0f} to {large.megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
