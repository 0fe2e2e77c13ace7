"""What --gpu adds to each OpenCL launch, and its memory over a million of them: bench/gpu.py.

The baseline is the same program on a queue that already has profiling on. Time by the clock is what
the program loses; CPU time is the program's own, without the recorder's."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from measure import BUILD, OUT, Command, compiled, own_cost, vigil_run

ROUNDS = 21
LAUNCHES = 50_000
WARM_UP = 1000
TARGET_US = 5.0
STACKS = {"a shallow stack": 0, "a stack of 20 KB": 48}


class Cost(NamedTuple):
    clock_ns: int
    cpu_ns: int
    peak_kib: int


def compile_workload() -> Path:
    libraries = BUILD / "lib"
    return compiled(
        "gpu/queues", "-lOpenCL", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lvigil"
    )


def measure(program: Path, launches: int, depth: int, profiled: bool) -> Cost:
    vigil: Command = vigil_run("--gpu") if profiled else []
    output = subprocess.check_output([*vigil, str(program), "bench", str(launches), str(depth)])
    if profiled:
        seen = json.loads((OUT / "summary.json").read_text())["gpu"]["calls"]
        if seen != launches + WARM_UP:
            sys.exit(f"gpu: the profile has {seen} of {launches + WARM_UP} launches")
    return Cost(*map(int, output.split()))


def report_launch_cost(program: Path, name: str, depth: int) -> None:
    pairs = [
        (measure(program, LAUNCHES, depth, False), measure(program, LAUNCHES, depth, True))
        for _ in range(ROUNDS)
    ]
    alone = statistics.median(before.clock_ns for before, _ in pairs) / 1000
    clock = statistics.median(after.clock_ns - before.clock_ns for before, after in pairs) / 1000
    cpu = statistics.median(after.cpu_ns - before.cpu_ns for before, after in pairs) / 1000
    print(
        f"gpu: a launch from {name} takes {alone:.1f} us alone; Vigil adds {clock:.1f} us by the "
        f"clock and {cpu:.1f} us of CPU (target {TARGET_US:g}; median of {ROUNDS} alternating runs)"
    )


def report_memory(program: Path) -> None:
    for launches in (250_000, 1_000_000):
        alone, profiled = (measure(program, launches, 0, side).peak_kib for side in (False, True))
        growth = (profiled - alone) / 1024
        recorder = own_cost([program, "bench", str(launches), "0"], "--gpu").megabytes
        size = sum(path.stat().st_size for path in (OUT / "recording").iterdir())
        print(
            f"gpu: {launches:,} launches: the program grows by {growth:.1f} MiB, "
            f"the recorder peaks at {recorder:.0f} MB, and the recording takes "
            f"{size / launches:.1f} bytes a launch"
        )


def main(arguments: list[str]) -> None:
    if arguments:
        sys.exit("gpu: takes no arguments")
    if not (BUILD / "lib/libvigil-opencl.so").exists():
        print("gpu: skipped; install opencl-c-headers and run make again")
        return
    program = compile_workload()
    measure(program, WARM_UP, 0, False)  # Fills the driver's cache of compiled kernels.
    for name, depth in STACKS.items():
        report_launch_cost(program, name, depth)
    report_memory(program)


if __name__ == "__main__":
    main(sys.argv[1:])
