"""How often `vigil compare --fail-over 10%` is right: bench/verdicts.py [TIMES [CASE]].

Run it while the machine is busy with something else. `job` burns CPU by the clock, and is told to
vary by 10%. `awk` does a fixed amount of work, and varies as much as the machine makes it.
"""

import json
import statistics
import subprocess
import sys
from collections import Counter

from measure import OUT, VIGIL, compiled


def cases() -> dict[str, tuple[str, str]]:
    job = compiled("job")
    awk = "awk 'BEGIN {{ for (i = 0; i < {}; i++) sum += i % 7 }}'".format
    # With its steady 20 ms and its start, job takes 35 ms or 42 ms.
    return {
        "job-equal": (f"{job} 12 50", f"{job} 12 50"),
        "job-more": (f"{job} 12 50", f"{job} 19 38"),
        "awk-equal": (awk(400_000), awk(400_000)),
        "awk-more": (awk(400_000), awk(490_000)),
    }


def count_verdicts(name: str, commands: tuple[str, str], times: int) -> None:
    words = [str(VIGIL), "compare", "-q", "--json", "--fail-over", "10%", "-o", str(OUT), *commands]
    answers = [
        json.loads(subprocess.run(words, check=False, stdout=subprocess.PIPE).stdout)
        for _ in range(times)
    ]
    cpu = [answer["measures"]["cpu"] for answer in answers]
    verdicts = Counter(answer["verdict"] for answer in answers)
    print(
        f"verdicts, {name}: of {times}, {verdicts['within']} within, {verdicts['over']} over and "
        f"{verdicts['cannot tell']} unclear; on average "
        f"{statistics.mean(answer['runs']['old'] for answer in answers):.0f} pairs, a change of "
        f"{statistics.mean(each['relative']['change'] for each in cpu):+.1%}, and runs that vary "
        f"by {statistics.mean(each['spread'] for each in cpu):.1%}"
    )


def main(arguments: list[str]) -> None:
    for name, commands in cases().items():
        if name in arguments[1:] or len(arguments) < 2:
            count_verdicts(name, commands, int(arguments[0]) if arguments else 20)


if __name__ == "__main__":
    main(sys.argv[1:])
