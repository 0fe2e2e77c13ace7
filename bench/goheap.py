"""What Go's heap and mutex profiles cost the program, beside runtime/pprof, and the recorder."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from goroutines import cpu_seconds
from measure import ROOT, SCRATCH, WORKLOADS, Command, alternate, ratio_text, run, vigil_run

SECONDS = 3


def built(source: str) -> Path:
    (module := SCRATCH / source).mkdir()
    (module / "main.go").write_text((WORKLOADS / f"go/{source}.go").read_text())
    (module / "go.mod").write_text(
        f"module {source}\ngo 1.18\nrequire vigil v0.0.0\nreplace vigil => {ROOT / 'go'}\n"
    )
    subprocess.run(["go", "build"], check=True, cwd=module, env={**os.environ, "CGO_ENABLED": "0"})
    return module / source


def printed(command: Command) -> float:
    return float(run(command).stdout)


def compare(what: str, load: Command, without: Command, option: str, rounds: int) -> None:
    """By the program's own CPU time. `without` is the prefix for what else `option` brings."""
    commands: dict[str, Command] = {
        "alone": load,
        "pprof": [*load, SCRATCH / "theirs"],
        "without": [*without, *load],
        "with": [*vigil_run(option), *load],
    }
    times = alternate({name: partial(printed, words) for name, words in commands.items()}, rounds)
    print(
        f"goheap: {what} takes {ratio_text(times['with'], times['without'])} times the CPU time "
        f"(target 1.02); with runtime/pprof {ratio_text(times['pprof'], times['alone'])}"
    )


def recorder_share(command: Command) -> float:
    with subprocess.Popen([*vigil_run("--heap"), *command], stdout=subprocess.PIPE) as vigil:
        assert vigil.stdout
        vigil.stdout.readline()
        time.sleep(0.5)
        began, used = time.monotonic(), cpu_seconds(vigil.pid)
        time.sleep(SECONDS)
        return (cpu_seconds(vigil.pid) - used) / (time.monotonic() - began)


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 5
    busy = built("busy")
    compare("building trees with the heap on", [busy, "trees"], [], "--heap", rounds)
    compare(
        "a contended mutex with wall time on",
        [busy, "contend"],
        vigil_run("--cpu"),
        "--wall",
        rounds,
    )
    many, few = (recorder_share([busy, "buckets", f"{SECONDS + 1}s", n]) for n in ("10000", "1"))
    print(f"goheap: 10,000 buckets take the recorder {many - few:.2%} of a core more (target 1%)")
    marker = printed([*vigil_run("--heap"), built("phased"), "return"])
    print(f"goheap: vigil.Phase takes {marker / 1000:.1f} us with the heap on")


if __name__ == "__main__":
    main(sys.argv[1:])
