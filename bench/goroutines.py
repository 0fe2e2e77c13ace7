"""What parked goroutines cost the recorder, as a share of one core: goroutines.py [COUNT]."""

import sys

from measure import chosen, compiled_go, recorder_share

SECONDS = 10


def main(arguments: list[str]) -> None:
    count = chosen(arguments, [], 10_000)[0]
    # From the start, so that reading every stack is counted.
    alone, crowded = (
        recorder_share([compiled_go("waits"), "crowd", str(n), f"{SECONDS + 1}s"], 0, SECONDS)
        for n in (0, count)
    )
    print(
        f"goroutines: the recorder uses {crowded:.1%} of a core with {count:,} parked, "
        f"and {alone:.1%} with none, over {SECONDS} s"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
