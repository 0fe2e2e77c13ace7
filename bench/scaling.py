"""What ten times the duration, threads or allocations cost Vigil: its CPU time and its memory."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from measure import Command, compiled, sqlite, vigil_run


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command: Command, *options: str) -> Cost:
    """Of the vigil process alone, reports included: read from it until it is a zombie."""
    peak = 0
    with subprocess.Popen([*vigil_run(*options), *command], stdout=subprocess.DEVNULL) as vigil:
        folder = Path(f"/proc/{vigil.pid}")
        while found := re.search(r"VmHWM:\s+(\d+)", (folder / "status").read_text()):
            peak = int(found[1])
            time.sleep(0.002)
        user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    return Cost((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), peak * 1024 / 1e6)


def repeated(count: int) -> Command:
    *shell, query = sqlite(300_000)
    return [*shell, *[query, ".open :memory:"] * count]


def main(arguments: list[str]) -> None:
    del arguments
    pairs = {
        "duration": [cost(repeated(count)) for count in (3, 30)],
        "threads": [cost([compiled("waits"), "pool", n, "5"]) for n in ("500", "5000")],
        "allocations": [
            cost([compiled("churn"), n], "--heap-rate", "1") for n in ("5000000", "50000000")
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
