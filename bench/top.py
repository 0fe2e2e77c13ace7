"""Times `vigil top` against `go tool pprof -top` on one profile: bench/top.py PROFILE."""

import statistics
import subprocess
import sys
from pathlib import Path

from measure import VIGIL, seconds

ROUNDS = 9
TARGET = 3.0


def pprof_program() -> str:
    """The program behind `go tool pprof`, so that the go command's own start is not counted."""
    subprocess.run(["go", "tool", "pprof", "-h"], check=False, capture_output=True)
    return subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        print("top: skipped; give it a large pprof file, as in `python3 bench/top.py FILE`")
        return
    profile = str(Path(arguments[0]).resolve())
    vigil = [str(VIGIL), "top", profile]
    pprof = [pprof_program(), "-top", "-symbolize=none", profile]
    pairs = [(seconds(vigil), seconds(pprof)) for _ in range(ROUNDS + 1)][1:]
    our_time, their_time = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in pairs)
    print(
        f"top: vigil {our_time * 1000:.0f} ms, pprof {their_time * 1000:.0f} ms: "
        f"{ratio:.1f} times as fast (target {TARGET:g}; median of {ROUNDS} alternating runs)"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
