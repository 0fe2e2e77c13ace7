"""What 10,000 parked goroutines cost the recorder, as a share of one core."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, ROOT

GOROUTINES = 10_000
SECONDS = 10
TARGET = 0.10


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, and none of its children."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def recorder_share(program: Path, goroutines: int) -> float:
    """From the start, so that reading every stack is counted."""
    vigil = BUILD / "bin/vigil"
    folder = program.with_name(f"out-{goroutines}")
    command = [str(program), "crowd", str(goroutines), f"{SECONDS + 1}s"]
    began = time.monotonic()
    with subprocess.Popen(
        [str(vigil), "run", "-q", "-o", str(folder), "--", *command], stdout=subprocess.DEVNULL
    ) as recorder:
        time.sleep(SECONDS)
        share = cpu_seconds(recorder.pid) / (time.monotonic() - began)
    if recorder.returncode:
        raise SystemExit(f"goroutines: vigil run ended with status {recorder.returncode}")
    return share


def main(arguments: list[str]) -> None:
    goroutines = int(arguments[0]) if arguments else GOROUTINES
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "waits"
        source = ROOT / "tests/workloads/go/waits.go"
        subprocess.run(["go", "build", "-o", str(program), str(source)], check=True)
        alone, crowded = recorder_share(program, 0), recorder_share(program, goroutines)
    print(
        f"goroutines: the recorder uses {crowded:.1%} of a core with {goroutines:,} parked "
        f"(target {TARGET:.0%} for {GOROUTINES:,}), and {alone:.1%} with none, over {SECONDS} s"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
