"""The recorder's own cost: recorder.py [PART...]."""

import json
import sys
from collections.abc import Callable

from measure import (
    OUT,
    PERF_RECORD,
    SCRATCH,
    chosen,
    compiled,
    own_cost,
    recorder_share,
    run,
    sqlite,
)


def files() -> None:
    peak = own_cost(sqlite(300_000)).megabytes
    ours = sum(path.stat().st_size for path in (OUT / "recording").iterdir())
    run([*PERF_RECORD, *sqlite(300_000)])
    theirs = (SCRATCH / "perf.data").stat().st_size
    print(f"recorder: sqlite3's recording has {ours / 1000:.0f} kB, 1/{theirs // ours} of perf's")
    print(f"recorder: {peak:.0f} MB at most on sqlite3")


def live_blocks() -> None:
    cost = own_cost(["env", "MILLIONS=10", compiled("lost"), "many"], "--heap-rate", "1")
    heap = json.loads((OUT / "summary.json").read_text())["heap"]
    assert heap["peak"]["bytes"] >= 24 * 10**7, heap
    print(f"recorder: {cost.megabytes:.0f} MB at most for 10 million live blocks, all recorded")


def idle(threads: int, settling: int) -> None:
    pool = [str(compiled("waits")), "pool", str(threads), str(settling + 5)]
    print(
        f"recorder: {recorder_share(pool, settling, 4):.2%} of a core for {threads:,} idle threads"
    )


def serving(threads: int) -> None:
    pool = [str(compiled("waits")), "serving_pool", str(threads), "10"]
    share = recorder_share(pool, 5, 4)
    print(f"recorder: {share:.2%} of a core for {threads:,} idle threads and an active one")


def idle_processes(count: int) -> None:
    pool = ["sh", "-c", f"for i in $(seq {count}); do sleep 10 & done; wait"]
    print(f"recorder: {recorder_share(pool, 5, 4):.2%} of a core for {count:,} idle processes")


PARTS: dict[str, Callable[[], None]] = {
    "files": files,
    "live": live_blocks,
    "idle": lambda: idle(100, 3),
    "crowd": lambda: idle(1000, 5),
    "throng": lambda: idle(10_000, 5),
    "serving": lambda: serving(1000),
    "pool": lambda: idle_processes(500),
}

if __name__ == "__main__":
    for part in chosen(sys.argv[1:], PARTS)[1] or PARTS:
        PARTS[part]()
