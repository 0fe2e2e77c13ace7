"""Checks the CUDA plug-in on a real GPU, with tests/workloads/gpu/real.cu: `make verify-cuda`."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("VIGIL_BUILD", ROOT / "build"))
VIGIL = BUILD / "bin/vigil"
PROGRAM = BUILD / "verify-cuda/real"
SIZE = 4 << 20
SPIN_MS = 20
CALLS = {"spin": 10, "add_one": 1006, "memcpyHtoD": 1, "memcpyDtoH": 1, "memset": 1}

Check = tuple[str, bool]


class Run:
    def __init__(self, folder: Path, *command: str | Path) -> None:
        self.folder = folder
        self.process = subprocess.run(
            [VIGIL, "run", "-o", folder, *command], stdout=subprocess.PIPE, text=True, check=False
        )
        self.summary = json.loads((folder / "summary.json").read_text())
        with (folder / "gpuprofile.csv").open() as file:
            self.rows = list(csv.DictReader(file))

    def named(self, name: str) -> list[dict[str, str]]:
        return [row for row in self.rows if row["name"] == name]

    def has_every_operation_once(self) -> bool:
        return all(len(self.named(name)) == calls for name, calls in CALLS.items())

    def calls(self, *functions: str) -> int:
        """The operations whose stack holds all of `functions`."""
        folded = self.folder / "calls.folded"
        subprocess.run(
            [VIGIL, "convert", "--gpu", "-t", "calls", self.folder, "-o", folded], check=True
        )
        lines = [line.rsplit(" ", 1) for line in folded.read_text().splitlines()]
        return sum(int(count) for stack, count in lines if {*functions} <= {*stack.split(";")})


def check_tracing(run: Run) -> Iterator[Check]:
    spins = [float(row["gputime"]) / 1000 for row in run.named("spin")]
    devices = run.summary["gpu"]["devices"]
    yield "the program's result is unchanged", run.process.returncode == 0
    yield (
        "no warning but of Graphviz",
        all("Call graphs" in text for text in run.summary["warnings"]),
    )
    yield "each operation once", run.has_every_operation_once()
    yield (
        "kernels have their stacks",
        (
            run.calls("spin", "launch_spins", "main") == 10
            and run.calls("add_one", "launch_adds", "main") == 1000
        ),
    )
    yield "graph nodes have the launch's stack", run.calls("add_one", "launch_graph", "main") == 6
    yield "graph nodes are marked", sum(bool(row["graph"]) for row in run.rows) == 6
    yield "durations are the kernels' own", all(abs(ms / SPIN_MS - 1) < 0.05 for ms in spins)
    yield (
        "durations fit CUDA's events",
        0.8 < sum(spins) / float(run.process.stdout or "inf") < 1.01,
    )
    yield (
        "copies have their sizes",
        all(int(row["memtransfersize"]) == SIZE for row in run.rows if row["kind"] != "kernel"),
    )
    yield "two streams", len({row["streamid"] for row in run.rows if row["kind"] == "kernel"}) == 2
    yield (
        "a blocking copy lies within its call",
        all(
            float(row["start"]) + float(row["gputime"])
            < float(row["launched"]) + float(row["cputime"]) + 200
            for row in run.named("memcpyDtoH")
        ),
    )
    yield "the device is named", len(devices) == 1 and devices[0]["name"] != "unnamed device"


def check_instructions(run: Run) -> Iterator[Check]:
    counts = {row["instructions"] for row in run.named("add_one") if not row["graph"]}
    yield "counting leaves the result unchanged", run.process.returncode == 0
    yield "counting keeps each operation once", run.has_every_operation_once()
    if any("administrators" in warning for warning in run.summary["warnings"]):
        print("NOT CHECKED: instruction counts, which this user may not read")
        return
    warps = SIZE // 4 // 32
    yield "equal launches count the same", len(counts) == 1
    yield (
        "each warp ran 5 to 100 instructions",
        all(5 <= int(n or 0) / warps <= 100 for n in counts),
    )


def check_all(folder: Path, program: Path) -> Iterator[Check]:
    yield from check_tracing(Run(folder / "plain", "--gpu", program))
    killed = Run(folder / "killed", "--gpu", "-q", program, "die")
    yield "SIGKILL loses nothing that had finished", killed.has_every_operation_once()
    yield from check_instructions(Run(folder / "counted", "--gpu-instructions", program))


def main() -> None:
    if not PROGRAM.exists():
        sys.exit(
            f"verify-cuda: NOT VERIFIED; there is no {PROGRAM}. Run make with nvcc in PATH, "
            f"here or elsewhere; {PROGRAM.with_name('tried')} has its complaints"
        )
    if subprocess.run([PROGRAM], stdout=subprocess.DEVNULL, check=False, timeout=60).returncode:
        sys.exit("verify-cuda: NOT VERIFIED; the program finds no working GPU")
    os.environ.setdefault("CUDA_HOME", str(PROGRAM.parent))  # It has a copy of CUPTI.
    with tempfile.TemporaryDirectory() as name:
        checks = list(check_all(Path(name), PROGRAM))
    for what, holds in checks:
        print("ok  " if holds else "FAIL", what)
    sys.exit(not all(holds for _, holds in checks))


if __name__ == "__main__":
    main()
