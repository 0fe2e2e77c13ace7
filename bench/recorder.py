"""The recorder's own cost: its files, its memory, and its CPU time beside sleeping threads."""

import subprocess
import sys
import time
from pathlib import Path

from measure import OUT, PERF_RECORD, SCRATCH, compiled, own_cost, run, sqlite, vigil_run


def cpu_seconds(pid: int) -> float:
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def idle_share(threads: int) -> float:
    """Of one core, over four seconds once the threads have slept for five."""
    with subprocess.Popen([*vigil_run(), compiled("waits"), "pool", str(threads), "10"]) as vigil:
        time.sleep(5)
        before = cpu_seconds(vigil.pid)
        time.sleep(4)
        return (cpu_seconds(vigil.pid) - before) / 4


def main(arguments: list[str]) -> None:
    del arguments
    peak = own_cost(sqlite(300_000)).megabytes
    ours = sum(path.stat().st_size for path in (OUT / "recording").iterdir())
    run([*PERF_RECORD, *sqlite(300_000)])
    theirs = (SCRATCH / "perf.data").stat().st_size
    print(
        f"recorder: sqlite3's recording has {ours / 1000:.0f} kB, "
        f"1/{theirs // ours} of perf's (target 1/200)"
    )
    print(f"recorder: {peak:.0f} MB at most on sqlite3 (target 100)")
    few, many = (
        own_cost([compiled("churn"), n], "--heap-rate", "1").megabytes
        for n in ("2000000", "20000000")
    )
    print(
        f"recorder: {few:.0f} MB after 2 million exact allocations, {many:.0f} MB after 20 million"
    )
    thousand, ten_thousand = idle_share(1000), idle_share(10_000)
    print(
        f"recorder: {thousand:.1%} of a core for 1,000 idle threads (target 5%), "
        f"{ten_thousand:.1%} for 10,000 ({ten_thousand / thousand:.1f} times; target 10)"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
