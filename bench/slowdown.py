"""Vigil's cost to real programs, finely: slowdown.py [ROUNDS] [PROGRAM or ENGINE...].

A shared machine's speed drifts from second to second. So the bare and the profiled command start
together and take turns on the whole machine, each stopped while the other runs.
"""

import os
import select
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import (
    PROGRAMS,
    SCRATCH,
    TIMER,
    Command,
    own_cost,
    ratio,
    ratio_text,
    timer_times,
    vigil_run,
)

TURN = 0.1
# "control" is a second bare run, which shows the method's own error.
PREFIXES: dict[str, Command] = {
    "perf": vigil_run("--engine", "perf"),
    "timer": vigil_run("--engine", "timer"),
    "control": [],
}


class Runner:
    """A command that runs only during its turns, with every process that it starts."""

    def __init__(self, command: Command, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.command, self.folder = command, folder
        self.process: subprocess.Popen[bytes] | None = None
        self.turns: list[tuple[float, float]] = []

    def take_turn(self) -> bool:
        """False once the command has ended."""
        began = time.time()
        if self.process:
            os.killpg(self.process.pid, signal.SIGCONT)
        else:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=subprocess.DEVNULL, process_group=0
            )
        ending = os.pidfd_open(self.process.pid)
        has_ended = bool(select.select([ending], [], [], TURN)[0])
        os.close(ending)
        if not has_ended:
            os.killpg(self.process.pid, signal.SIGSTOP)
        self.turns.append((began, time.time()))
        if has_ended and self.process.wait():
            raise subprocess.CalledProcessError(self.process.returncode, self.command)
        return not has_ended

    def times(self) -> tuple[float, float]:
        """The program's own time and the whole command's, within its turns."""
        first, last = timer_times(self.folder)
        own = sum(max(min(end, last) - max(start, first), 0) for start, end in self.turns)
        return own, sum(end - start for start, end in self.turns)


def trial(prefix: Command, program: Command, bare_first: bool) -> list[tuple[float, float]]:
    runners = [
        Runner([*TIMER, *program], SCRATCH / "bare"),
        Runner([*prefix, *TIMER, *program], SCRATCH / "profiled"),
    ]
    running = runners if bare_first else runners[::-1]
    while running:
        running = [runner for runner in running if runner.take_turn()]
    return [runner.times() for runner in runners]


def main(arguments: list[str]) -> None:
    rounds = next((int(word) for word in arguments if word.isdigit()), 6)
    programs = [name for name in PROGRAMS if name in arguments] or list(PROGRAMS)
    engines = [name for name in PREFIXES if name in arguments] or ["perf", "timer"]
    slowdowns: dict[str, list[float]] = {engine: [] for engine in engines}
    print(f"slowdown: over the bare run, in {rounds} interleaved pairs, with 95% intervals")
    for name in programs:
        program = PROGRAMS[name]()
        cost = own_cost(program)
        print(f"  {name}: Vigil takes {cost.seconds:.2f} s of CPU and {cost.megabytes:.0f} MB")
        for engine in engines:
            pairs = [trial(PREFIXES[engine], program, turn % 2 == 0) for turn in range(rounds)]
            bare_own, bare_whole = zip(*(bare for bare, _ in pairs), strict=True)
            own, whole = zip(*(profiled for _, profiled in pairs), strict=True)
            slowdowns[engine].append(ratio(own, bare_own)[0])
            print(
                f"    {engine:8} program {ratio_text(own, bare_own)}   "
                f"whole command {ratio_text(whole, bare_whole)}   "
                f"of {statistics.median(bare_whole):.1f} s",
                flush=True,
            )
    for engine in engines:
        print(
            f"  {engine}: geometric mean of the programs' own time "
            f"{statistics.geometric_mean(slowdowns[engine]):.3f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
