"""--leaks beside valgrind and LeakSanitizer, and the scan of 3 and 30 million blocks."""

import json
import sys
from functools import partial

from measure import (
    OUT,
    SCRATCH,
    WORKLOADS,
    Command,
    alternate,
    compiled,
    own_cost,
    ratio_text,
    run,
    seconds,
    vigil_run,
)

PAIRS = "5000000"
SCRIPT = "import json\nfor _ in range(8): json.loads(json.dumps([{'k': i} for i in range(30000)]))"


def compare(name: str, command: Command, sanitized: Command, rounds: int) -> None:
    commands: dict[str, Command] = {
        "alone": command,
        "--leaks": [*vigil_run("--heap", "--leaks"), *command],
        "--leaks --heap-rate 1": [*vigil_run("--heap", "--leaks", "--heap-rate", "1"), *command],
        "LeakSanitizer": ["env", "LSAN_OPTIONS=exitcode=0", *sanitized],
        "valgrind": ["valgrind", "--undef-value-errors=no", "--leak-check=full", *command],
    }
    times = alternate({tool: partial(seconds, each) for tool, each in commands.items()}, rounds)
    ratios = (f"{tool} {ratio_text(times[tool], times['alone'])}" for tool in list(times)[1:])
    print(f"leaks: {name}, reports included, over the bare run: {', '.join(ratios)}")


def scan(millions: int) -> None:
    cost = own_cost(["env", f"MILLIONS={millions}", compiled("lost"), "many"], "--heap", "--leaks")
    lost = json.loads((OUT / "summary.json").read_text())["lost"]
    print(
        f"leaks: {lost['scanned_blocks']:,} blocks in {lost['largest_copy_bytes'] / 1e6:.0f} MB: "
        f"held {lost['longest_hold_ns'] / 1e9:.2f} s, scanned in "
        f"{lost['longest_scan_ns'] / 1e9:.2f} s, the recorder's peak {cost.megabytes:.0f} MB"
    )


def main(arguments: list[str]) -> None:
    rounds = int(arguments[0]) if arguments else 3
    rebuilt = SCRATCH / "churn-sanitized"
    run(["cc", "-O2", "-g", "-pthread", "-fsanitize=leak", WORKLOADS / "churn.c", "-o", rebuilt])
    compare("malloc and free", [compiled("churn"), PAIRS], [rebuilt, PAIRS], rounds)
    sanitizer = run(["cc", "-print-file-name=liblsan.so"]).stdout.strip()
    python = ["/usr/bin/python3", "-c", SCRIPT]
    compare("python3", python, [f"LD_PRELOAD={sanitizer}", *python], rounds)
    for millions in (3, 30):
        scan(millions)


if __name__ == "__main__":
    main(sys.argv[1:])
