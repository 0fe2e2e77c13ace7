"""Sizes and times report.html for runs that are large in stacks, in threads and in phases."""

import json
import subprocess
import sys
from pathlib import Path

from measure import OUT, ROOT, compiled, run, vigil_run

LARGEST_MB, SLOWEST_MS = 10, 2000
# What the workload is asked for, the options that record it, and the metric that shows it.
CASES: list[tuple[str, int, list[str], str]] = [
    ("stacks", 100_000, ["--heap-rate", "1"], "allocated"),
    ("threads", 10_000, [], "wall"),
    ("phases", 100_000, [], "wall"),
]


def measure(page: Path, metric: str) -> str:
    script = ROOT / "bench/page_times.mjs"
    times: dict[str, list[int]] = json.loads(
        subprocess.check_output(["node", script, page, metric])
    )
    drawn = times.pop("drawn")
    slowest = max(times, key=times.__getitem__)
    return (
        f"{page.stat().st_size / 1e6:.2f} MB, flame graph drawn in {drawn[0]} ms "
        f"({drawn[1]} ms of CPU); slowest step: {slowest}, {times[slowest][0]} ms "
        f"({times[slowest][1]} ms of CPU)"
    )


def main(arguments: list[str]) -> None:
    subprocess.run([ROOT / "scripts/need-node"], check=True)
    for kind, count, options, metric in CASES:
        if kind in arguments or not arguments:
            run([*vigil_run(*options), compiled("crowd"), kind, str(count)])
            print(f"page: {count:,} {kind}: {measure(OUT / 'report.html', metric)}")
    print(f"page: the targets are {LARGEST_MB} MB and {SLOWEST_MS} ms")


if __name__ == "__main__":
    main(sys.argv[1:])
