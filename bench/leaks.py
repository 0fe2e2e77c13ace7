"""--leaks beside valgrind and LeakSanitizer, and the scan of 3 and 30 million blocks."""

import json
import sys
from functools import partial

from measure import OUT, Command, alternate, compiled, own_cost, ratio_text, run, seconds, sqlite
from measure import vigil_run as vigil

PERL = ["perl", "-e", "my %h; $h{$_} = [$_] for 1 .. 200000"]


def compare(name: str, command: Command, rounds: int) -> None:
    sanitizer = run(["cc", "-print-file-name=liblsan.so"]).stdout.strip()
    prefixes: dict[str, Command] = {
        "alone": [],
        "--leaks": vigil("--heap", "--leaks"),
        "--leaks --heap-rate 1": vigil("--heap", "--leaks", "--heap-rate", "1"),
        "LeakSanitizer": ["env", f"LD_PRELOAD={sanitizer}", "LSAN_OPTIONS=exitcode=0"],
        "valgrind": ["valgrind", "--undef-value-errors=no", "--leak-check=full"],
    }
    times = alternate(
        {tool: partial(seconds, [*prefix, *command]) for tool, prefix in prefixes.items()}, rounds
    )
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
    compare("sqlite3", sqlite(50_000), rounds)
    compare("perl", PERL, rounds)
    for millions in (3, 30):
        scan(millions)


if __name__ == "__main__":
    main(sys.argv[1:])
