"""Times two commands against each other. A shared machine's speed drifts from second to second. So
both start together and take turns on the whole machine, each stopped while the other runs."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from measure import SCRATCH, Command, timer_times

TURN = 0.1


class Times(NamedTuple):
    """Of each run, within its turns. A command has its `own` only if it has TIMER in it."""

    own: list[float]
    whole: list[float]


class Runner:
    """A command that runs only during its turns, with every process that it starts."""

    def __init__(self, command: Command, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "ended").unlink(missing_ok=True)
        self.command, self.folder = command, folder
        self.process: subprocess.Popen[bytes] | None = None
        self.turns: list[tuple[float, float]] = []

    def take_turn(self, length: float | None) -> bool:
        """False once the command has ended."""
        began = time.time()
        if self.process:
            os.killpg(self.process.pid, signal.SIGCONT)
        else:
            with (self.folder / "output").open("wb") as output:
                self.process = subprocess.Popen(
                    self.command,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=output,
                    process_group=0,
                )
        ending = os.pidfd_open(self.process.pid)
        has_ended = bool(select.select([ending], [], [], length)[0])
        os.close(ending)
        if not has_ended:
            os.killpg(self.process.pid, signal.SIGSTOP)
        self.turns.append((began, time.time()))
        if has_ended and self.process.wait():
            raise SystemExit(f"{self.command} failed:\n{(self.folder / 'output').read_text()}")
        return not has_ended

    def kill(self) -> None:
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)

    def add_to(self, times: Times) -> None:
        times.whole.append(sum(end - start for start, end in self.turns))
        if (self.folder / "ended").exists():
            first, last = timer_times(self.folder)
            times.own.append(sum(max(min(b, last) - max(a, first), 0) for a, b in self.turns))


def in_turns(
    first: Command, second: Command, pairs: int, turn: float | None = TURN
) -> tuple[Times, Times]:
    """With no `turn`, each runs to its end."""
    times = Times([], []), Times([], [])
    for pair in range(pairs):
        runners = [Runner(first, SCRATCH / "first"), Runner(second, SCRATCH / "second")]
        running = runners[::-1] if pair % 2 else runners
        try:
            while running:
                running = [runner for runner in running if runner.take_turn(turn)]
        finally:
            for runner in runners:
                runner.kill()
        for runner, its_times in zip(runners, times, strict=True):
            runner.add_to(its_times)
    return times
