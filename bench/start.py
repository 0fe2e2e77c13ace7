"""What a run costs at its start, for each child and at its end: start.py [ROUNDS] [PART...]."""

import statistics
import sys
import time
from functools import partial

from measure import (
    OUT,
    ROOT,
    SCRATCH,
    TIMER,
    VIGIL,
    alternate,
    chosen,
    ratio_text,
    run,
    seconds,
    timer_times,
    vigil_run,
)
from turns import in_turns

CHILDREN = 2000


def empty(rounds: int) -> None:
    times = alternate(
        {
            "vigil": partial(seconds, [*vigil_run(), "true"]),
            "perf": partial(seconds, ["perf", "record", "-q", "-o", "perf.data", "true"]),
        },
        rounds,
    )
    print(
        f"start: vigil run true takes {statistics.median(times['vigil']) * 1000:.0f} ms, "
        f"{ratio_text(times['vigil'], times['perf'])} of perf record true"
    )


def children(rounds: int) -> None:
    loop = [*TIMER, "sh", "-c", f"i=0; while [ $i -lt {CHILDREN} ]; do /bin/true; i=$((i+1)); done"]
    bare, under = in_turns(loop, [*vigil_run(), *loop], rounds)
    added = statistics.median(a - b for a, b in zip(under.own, bare.own, strict=True))
    print(
        f"start: {added / CHILDREN * 1000:.2f} ms more for each child, "
        f"{ratio_text(under.own, bare.own)} of the bare run"
    )


def prompt(rounds: int) -> None:
    demo = ["sqlite3", ":memory:", f".read {ROOT}/examples/orders.sql"]
    waits = []
    for turn in range(rounds):
        run([VIGIL, "run", "-o", f"{OUT}-{turn}", "--", *TIMER, *demo])
        waits.append((time.time() - timer_times(SCRATCH)[1]) * 1000)
    print(
        f"start: {statistics.median(waits):.0f} ms from the demo's exit to the prompt, "
        f"from {min(waits):.0f} to {max(waits):.0f}"
    )


PARTS = {"empty": empty, "children": children, "prompt": prompt}

if __name__ == "__main__":
    count, parts = chosen(sys.argv[1:], PARTS, 5)
    for part in parts or PARTS:
        PARTS[part](count)
