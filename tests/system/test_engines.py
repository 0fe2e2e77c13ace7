"""Each process gets the best engine that works for it, from its first moment, and only one."""

import pytest
from support import IS_ROOT, MS, build, host, near, perf_works, record

DD = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=6000", "status=none"]
OLD_KERNEL = ["setarch", "--uname-2.6"]


def needs_perf(where="plain"):
    if not perf_works(where):
        pytest.skip("this host refuses perf events")


def samples_in(profile, function):
    return sum(sample.values[0] for sample in profile.samples if function in sample.stack)


@pytest.mark.parametrize("where", ["plain", "unprivileged"])
@pytest.mark.parametrize("how", ["fork", "vfork", "spawn"])
def test_perf_is_ready_for_a_static_child(how, where):
    needs_perf(where)
    child = build("brief", "-static")
    result = record(build("starter"), how, 6, child, options="--cpu", under=host(where))
    profile = result.profile()
    assert profile.total("brief_work") == near(6 * 40 * MS, 0.12)
    assert profile.total("own_work") == near(100 * MS, 0.12)
    assert "timer and perf engines" in result.err


def test_a_static_programs_children_get_timers_and_count_once():
    needs_perf()
    grandchild = [build("starter"), "fork", 2, build("brief", "-static")]
    result = record(build("starter", "-static"), "fork", 2, *grandchild, options="--cpu")
    profile = result.profile()
    assert profile.total("brief_work") == near(4 * 40 * MS, 0.12)
    assert profile.total("own_work") == near(300 * MS, 0.1)
    # A profile that outweighs the kernel's account is scaled, which would hide double samples.
    assert samples_in(profile, "own_work") < 1.15 * 0.3 * 257
    assert samples_in(profile, "brief_work") < 1.15 * 0.16 * 257
    assert "timer and perf engines" in result.err


def test_ended_children_give_their_descriptors_back():
    needs_perf()
    script = f"for i in $(seq 60); do {build('brief', '-static')} 0; done; ls /proc/$PPID/fd"
    result = record("bash", "-c", f"{script} | wc -l; nproc", options="--cpu")
    descriptors, cpus = map(int, result.out.split())
    assert descriptors < 40 + 20 * cpus


@pytest.mark.parametrize(
    ("options", "under", "engine"),
    [
        ("", [], "timer"),
        ("--hz 99", [], "timer"),
        ("--hz 2000", [], "perf"),
        ("--no-agent", [], "perf"),
        ("", OLD_KERNEL, "perf"),
        ("--engine timer", OLD_KERNEL, "timer"),
    ],
)
def test_the_choice_of_engine(options, under, engine):
    needs_perf()
    result = record(build("brief"), options=f"--cpu {options}", under=under)
    assert result.summary["engine"] == engine


def test_timers_that_could_interrupt_a_call_give_way_to_ptrace():
    result = record(build("split"), options="--cpu", under=[*host("no-perf"), *OLD_KERNEL])
    assert result.summary["engine"] == "ptrace"
    assert result.profile().total("main") == near(1600 * MS, 0.1)


@pytest.mark.skipif(not IS_ROOT, reason="only root sees the kernel")
def test_perf_shows_the_kernels_frames_and_timers_say_how_to_get_them():
    needs_perf()
    profile = record(*DD, options="--cpu --engine perf").profile()
    assert profile.total("vfs_read_[k]", "read") > 0.8 * profile.total()
    assert not any("ffffffff" in frame for sample in profile.samples for frame in sample.stack)
    assert "--engine perf adds the kernel's own frames" in record(*DD, options="--cpu").warnings
