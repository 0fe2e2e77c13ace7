"""Time is where it happened, and belongs to whoever spent it."""

import json
import os
import signal

from pprof_file import Profile
from support import MS, VIGIL, Result, build, build_go, fresh, near, record, run, start


def test_a_short_range_has_its_share_of_parked_goroutines():
    whole = record(build_go("parked.go"), options="--wall")
    run(VIGIL, "report", "--from", "0.7s", "--to", "0.72s", "-o", part := fresh(), whole.folder)
    assert Profile(part / "wall.pprof").total("main.parked") == near(2000 * 20 * MS, 0.1)


def test_time_without_samples_is_not_heaped_at_the_end():
    whole = record(
        "sh", "-c", "for i in $(seq 100); do /bin/true; done; sleep 0.3", options="--cpu"
    )
    duration = whole.profile().duration
    run(VIGIL, "report", "--from", f"{duration // MS - 20}ms", "-o", end := fresh(), whole.folder)
    assert Profile(end / "cpu.pprof").total() < 20 * MS


def test_a_main_thread_that_has_left_gains_no_time():
    wall = record(build("parent"), "leaves", options="--wall").profile("wall.pprof")
    assert sum(s.values[-1] for s in wall.samples if s.labels["tid"] == s.labels["pid"]) < 300 * MS
    assert wall.total(state="sleep") == near(700 * MS, 0.2)


def test_an_attached_parent_is_the_main_thread_and_keeps_its_empty_arguments():
    with start(build("parent"), "forks", "", "last") as parent:
        try:
            assert parent.stdout.readline() == "ready\n"
            run(VIGIL, "attach", parent.pid, "-d", "0.3", "-o", folder := fresh())
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    summary = Result(0, "", "", folder).summary
    assert summary["command"].endswith("forks  last")
    assert "pause" in json.dumps(summary["wall"]["waits"])
