"""What the OpenCL and CUDA tests share."""

import csv
from collections import Counter

OWN_FRAMES = {"send_call", "launch_report", "on_enter", "on_call", "double_enter"}


def rows(result):
    with (result.folder / "gpuprofile.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def calls(result):
    """How often each operation ran. The profile, the table and the summary must agree."""
    by_rows = Counter(row["name"] for row in rows(result))
    by_samples = Counter()
    for sample in result.profile("gpu.pprof").samples:
        by_samples[sample.stack[0]] += sample.values[0]
        assert not OWN_FRAMES & set(sample.stack)
    summary = {each["name"]: each["calls"] for each in result.summary["gpu"]["operations"]}
    assert by_rows == by_samples == summary
    return dict(by_rows)


def nanoseconds(microseconds):
    return round(float(microseconds) * 1000)
