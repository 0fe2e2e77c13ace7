"""Merges 1,000 ranks' CPU profiles with Vigil and with `go tool pprof`: bench/merge.py [RANKS].

Each rank is a real `vigil run` of sqlite3 on one query, given its rank by PMI's variables. To keep
the preparation short, RECORDED ranks are run and the rest are copies of them with a rank label of
their own.
"""

import gzip
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import VIGIL, sqlite
from top import pprof_program

RECORDED = 20
ROWS = 300000
FIRST_RANK = 100000  # Every rank's number has as many digits, so a copy keeps its layout.
ROUNDS = 3
TARGET = 3.0


def record(folder: Path, rank: int) -> Path:
    subprocess.run(
        [VIGIL, "run", "-q", "--cpu", "-o", folder, "--", *sqlite(ROWS)],
        env={**os.environ, "PMI_RANK": str(rank), "PMI_JOBID": "bench"},
        check=True,
        capture_output=True,
    )
    return folder / f"rank-{rank}"


def make_ranks(folder: Path, count: int) -> list[str]:
    """Fills folder/job with `count` ranks, and returns their CPU profiles."""
    recorded = [record(folder / "recorded", FIRST_RANK + n) for n in range(RECORDED)]
    profiles = []
    for rank in range(count):
        source, copy = recorded[rank % RECORDED], folder / f"job/rank-{rank}"
        copy.mkdir(parents=True)
        (copy / "recording").symlink_to(source / "recording")
        old, new = (b"\x32\x06%d" % (FIRST_RANK + n) for n in (rank % RECORDED, rank))
        content = gzip.decompress((source / "cpu.pprof").read_bytes())
        assert old in content
        (copy / "cpu.pprof").write_bytes(gzip.compress(content.replace(old, new)))
        profiles.append(str(copy / "cpu.pprof"))
    return profiles


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the peak resident size in MiB. A child of Python would report Python's."""
    began = time.perf_counter()
    done = subprocess.run(["time", "-f%M", *command], check=True, capture_output=True)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) / 1024


def total(pprof: str, profile: Path) -> list[str]:
    top = [pprof, "-top", "-nodecount=1", "-sample_index=samples", "-symbolize=none", str(profile)]
    return re.findall(r"of (\d+) total", subprocess.check_output(top, text=True))


def median_of_rounds(command: list[str]) -> tuple[float, float]:
    times, peaks = zip(*(measure(command) for _ in range(ROUNDS)), strict=True)
    return statistics.median(times), statistics.median(peaks)


def main(arguments: list[str]) -> None:
    count, pprof = int(arguments[0]) if arguments else 1000, pprof_program()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        profiles = make_ranks(folder, count)
        our_sum, their_sum = folder / "vigil.pprof", folder / "pprof.pprof"
        merge = [str(VIGIL), "merge", "-o", str(our_sum)]
        dropping = [*merge, "--drop-label", "rank", "--drop-label", "host"]
        # pprof takes minutes, so it runs once. It keeps every label, and so does Vigil here.
        theirs = measure([pprof, "-proto", "-symbolize=none", f"-output={their_sum}", *profiles])
        ours = median_of_rounds([*merge, "--keep-ids", *profiles])
        print(
            f"merge, {count} ranks: vigil {ours[0]:.2f} s in {ours[1]:.0f} MiB, "
            f"pprof {theirs[0]:.2f} s in {theirs[1]:.0f} MiB: "
            f"{theirs[0] / ours[0]:.1f} times as fast (target {TARGET:g})"
        )
        for title, command in (
            (f"merge, {RECORDED} ranks without their labels", dropping + profiles[:RECORDED]),
            (f"merge, {count} ranks without their labels", dropping + profiles),
            (
                f"report, {count} ranks with their imbalance",
                [str(VIGIL), "report", f"{folder}/job"],
            ),
        ):
            seconds, peak = median_of_rounds(command)
            print(f"{title}: vigil {seconds:.2f} s in {peak:.0f} MiB")
        assert total(pprof, our_sum) == total(pprof, their_sum) != []


if __name__ == "__main__":
    main(sys.argv[1:])
