"""What Go's heap profile costs the recorder, and a phase marker."""

from measure import compiled_go, recorder_share, run, vigil_run


def main() -> None:
    many, few = (
        recorder_share([compiled_go("busy"), "buckets", "5s", n], 1.5, 3, "--heap")
        for n in ("10000", "1")
    )
    print(f"goheap: 10,000 buckets take the recorder {many - few:.2%} of a core more")
    marker = float(run([*vigil_run("--heap"), compiled_go("phased"), "return"]).stdout)
    print(f"goheap: vigil.Phase takes {marker / 1000:.1f} us with the heap on")


if __name__ == "__main__":
    main()
