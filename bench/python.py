"""How much a Python program slows under Vigil, py-spy and memray, all from conda-forge."""

import re
import statistics
import sys
from functools import partial

from measure import BUILD, WORKLOADS, Command, alternate, ratio_text, run, vigil_run

TOOLS = BUILD / "python-peers"


def printed_time(command: Command) -> float:
    """The program's own measure, so that no tool's start or report counts."""
    return float(re.findall(r"^took ([\d.]+)$", run(command).stdout, re.M)[0])


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 12
    if not (TOOLS / "bin/memray").exists():
        packages = ["python=3.12", "py-spy", "memray"]
        run(["micromamba", "create", "-y", "-q", "-p", TOOLS, "-c", "conda-forge", *packages])
    python, script = TOOLS / "bin/python", WORKLOADS / "python/orders.py"
    # py-spy fails if its child is gone before it waits for it.
    spy: Command = ["sh", "-c", '"$@" || true', "sh", TOOLS / "bin/py-spy", "record"]
    memray: Command = [python, "-m", "memray", "run", "-qf", "-o", "memray.bin", "--native"]
    close = {"alone": [python, script], "vigil": [*vigil_run(), python, script]}
    far = {
        "alone": [python, script],
        "vigil --heap-rate 64KiB": [*vigil_run("--heap-rate", "64KiB"), python, script],
        "py-spy --native": [*spy, "--native", "-o", "spy.svg", "--", python, script],
        "memray --native": [*memray, script],
    }
    for commands, count in ((close, rounds), (far, max(rounds // 4, 2))):
        trials = {name: partial(printed_time, command) for name, command in commands.items()}
        times = alternate(trials, count)
        alone = times.pop("alone")
        for name, taken in times.items():
            print(
                f"python: {name} takes {ratio_text(taken, alone)} times the "
                f"{statistics.median(alone):.2f} s alone" + " (target 1.03)" * (name == "vigil")
            )


if __name__ == "__main__":
    main(sys.argv[1:])
