"""The cost of an empty run beside perf's, and of each short child process."""

import statistics
import sys
from functools import partial

from measure import Command, alternate, ratio_text, seconds, vigil_run

CHILDREN = 2000


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 7
    empty = alternate(
        {
            "vigil": partial(seconds, [*vigil_run(), "true"]),
            "perf": partial(seconds, ["perf", "record", "-q", "-o", "perf.data", "true"]),
        },
        rounds,
    )
    print(
        f"start: vigil run true takes {statistics.median(empty['vigil']) * 1000:.0f} ms, "
        f"{ratio_text(empty['vigil'], empty['perf'])} of perf record true (target 0.2)"
    )
    loop = ["sh", "-c", f"i=0; while [ $i -lt {CHILDREN} ]; do /bin/true; i=$((i+1)); done"]
    prefixes: dict[str, Command] = {
        "bare": [],
        "perf": vigil_run("--engine", "perf"),
        "timer": vigil_run("--engine", "timer"),
    }
    times = alternate(
        {name: partial(seconds, [*prefix, *loop]) for name, prefix in prefixes.items()}, rounds
    )
    for engine in ("perf", "timer"):
        added = statistics.median(a - b for a, b in zip(times[engine], times["bare"], strict=True))
        print(
            f"start: {added / CHILDREN * 1000:.2f} ms more for each child with the {engine} engine "
            f"(target 0.5; {ratio_text(times[engine], times['bare'])} of the bare run)"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
