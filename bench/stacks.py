"""The share of complete stacks on real programs, for CPU samples and for blocked threads."""

import json
import sys

from measure import OUT, PROGRAMS, VIGIL, run, vigil_run


def blocked_time(*options: str) -> int:
    active = ["--label", "state!=running", "--label", "state!=runnable"]
    table = run([VIGIL, "top", "--wall", "--json", *active, "--ignore", "unsampled", *options, OUT])
    return int(json.loads(table.stdout)["total"])


def main(arguments: list[str]) -> None:
    for name in arguments or PROGRAMS:
        for engine in ("perf", "timer"):
            run([*vigil_run("--engine", engine), *PROGRAMS[name]()])
            cpu = json.loads((OUT / "summary.json").read_text())["cpu"]["complete_stacks"]
            blocked = blocked_time()
            waits = (
                f"{1 - blocked_time('--focus', 'truncated') / blocked:.2%}" if blocked else "none"
            )
            print(
                f"stacks: {name}, {engine} engine: "
                f"{cpu:.2%} of CPU stacks complete; blocked: {waits}"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
