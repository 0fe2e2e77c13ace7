"""--event: perf events beside the CPU's clock."""

from pathlib import Path

import pytest
from support import (
    IS_ROOT,
    MS,
    NOBODY,
    VIGIL,
    build,
    engine_option,
    fresh,
    host,
    near,
    record,
    run,
)  # fmt: skip

PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
SEES_KERNEL = IS_ROOT or PARANOIA < 2


@pytest.fixture(autouse=True)
def _needs_perf():
    engine_option("perf")


@pytest.mark.parametrize("others", ["", "--engine timer", "--heap", "--cpu --no-agent"])
def test_page_faults_lie_under_the_code_that_took_them(others):
    result = record(build("faults"), "fork", options=f"--event page-faults {others}")
    faults = result.profile("page-faults.pprof")
    assert faults.types == ["samples", "page_faults"]
    assert faults.total("touch_many", "main") == near(30000, 0.02)
    assert faults.total("touch_few", "main") == near(10000, 0.04)
    assert (
        faults.matching("touch_few")[0].labels["pid"]
        != faults.matching("touch_many")[0].labels["pid"]
    )
    assert 40000 < faults.total() == result.summary["events"]["page-faults"]["total"] < 41000


def test_an_event_has_the_usual_views_beside_the_other_profiles():
    result = record(build("faults"), options="--event page-faults", graphs=True)
    assert result.profile().total("touch_many") >= 700 * MS
    for name in ("page-faults.flame.svg", "page-faults.pprof.svg"):
        assert "touch_many" in (result.folder / name).read_text()
    assert "page-faults in" in result.err and (result.folder / "wall.pprof").exists()
    assert "touch_few" in run(VIGIL, "top", "--event", "page-faults", result.folder).out
    assert (
        "touch_few" in run("go", "tool", "pprof", "-top", result.folder / "page-faults.pprof").out
    )
    missing = run(VIGIL, "top", "--event", "cycles", result.folder, status=2)
    assert "--event page-faults" in missing.err


def test_what_no_sample_stands_for_is_admitted():
    result = record(build("faults"), options="--cpu --event page-faults:1000000")
    faults = result.profile("page-faults.pprof")
    assert faults.total("[unsampled]") == faults.total() == near(40000, 0.02)
    assert "Give a shorter period" in result.warnings


@pytest.mark.skipif(not SEES_KERNEL, reason="perf hides the kernel from this user")
def test_two_events_each_have_their_file_and_period():
    options = "--cpu --event context-switches:2 --event page-faults:101"
    result = record(build("faults"), options=options)
    assert 196 <= result.profile("context-switches.pprof").total("doze", "main") <= 240
    faults = result.profile("page-faults.pprof")
    assert faults.total("touch_many") == 101 * faults.total("touch_many", kind="samples")


@pytest.mark.skipif(PARANOIA != 2, reason="needs kernel.perf_event_paranoid=2")
def test_an_ordinary_user_gets_page_faults_and_is_told_what_they_lack():
    result = record(build("faults"), options="--event page-faults", under=NOBODY)
    assert result.profile("page-faults.pprof").total("touch_many") == near(30000, 0.02)
    assert "user mode only" in result.warnings and result.profile().total("main") > 0


def refusal(event, under=()):
    folder, witness = fresh(), fresh()
    result = run(*under, VIGIL, "run", "-o", folder, "--event", event, "touch", witness, status=125)
    assert not witness.exists() and not list(folder.glob("*")) and len(result.err.splitlines()) == 1
    return result.err


@pytest.mark.skipif(PARANOIA != 2, reason="needs kernel.perf_event_paranoid=2")
def test_an_event_that_could_only_count_zero_is_refused_before_the_start():
    assert "would count zero" in refusal("context-switches", NOBODY)


def test_a_host_that_refuses_perf_refuses_the_event():
    assert "--event page-faults: perf events" in refusal("page-faults", host("no-perf"))


@pytest.mark.parametrize("event", ["cycles", "instructions", "cache-misses", "branch-misses"])
def test_a_hardware_event_is_counted_or_refused_but_never_empty(event):
    result = record(build("faults"), options=f"--cpu --event {event}", status=None)
    if result.status == 0:
        assert result.profile(f"{event}.pprof").total() > 0
    else:
        assert "no such hardware counter" in refusal(event)


@pytest.mark.parametrize(
    "text", ["faults", "page", "page-faults:", "page-faults:0", "cycles:x", ""]
)
def test_a_bad_name_or_period_lists_the_events(text):
    assert "branch-misses, page-faults or context-switches" in refusal(text)
