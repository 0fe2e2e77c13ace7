"""vigil run as a command: what passes through it, its errors, its folder and its summary."""

import contextlib
import functools
import gzip
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from solitude import alone
from support import (
    HOSTS,
    MS,
    NOBODY,
    ONE_CPU,
    SCRATCH,
    VIGIL,
    WORKLOADS,
    build,
    engine_option,
    finish,
    fresh,
    host,
    near,
    record,
    run,
    short_split,
    start,
    wait_until,
)  # fmt: skip

COUNT_SIGNALS = """
import os, signal, sys
got = []
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMIN + 1])
print(os.getpid(), flush=True)
while signal.sigwait([signal.SIGRTMIN, signal.SIGRTMIN + 1]) == signal.SIGRTMIN:
    got.append(1)
print(len(got))
"""


@pytest.mark.parametrize("engine", ["perf", "timer", "ptrace"])
def test_time_goes_to_the_functions_that_spent_it(engine):
    result = record(build("split"), options=f"--cpu {engine_option(engine)}", graphs=True)
    profile = result.profile()
    assert profile.total("heavy", "driver", "main") == near(1200 * MS, 0.05)
    assert profile.total("light_inlined", "light", "driver", "main") == near(400 * MS, 0.1)
    assert result.summary["engine"] == engine
    assert f"{engine} engine" in result.err
    assert re.search(r"burn \(inlined in heavy\) +burn\.h:\d+", result.err)
    assert len(result.err.splitlines()) <= 24


@functools.cache
def timed_job(job, where):
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=20000"]
    command = copy if job == "kernel" else [build("unruly"), job]
    # Where CPUs are fought over, turns begin at ticks, and no tick finds a shorter task.
    with alone() if job in ("short_children", "crowd") else contextlib.nullcontext():
        return record(build("timed"), *command, options="--cpu", under=host(where))


@pytest.mark.parametrize("where", HOSTS)
@pytest.mark.parametrize("job", ["kernel", "short_children", "crowd", "slow_exits"])
def test_what_has_no_stack_makes_up_the_kernels_total_and_is_explained(job, where):
    result = timed_job(job, where)
    profile = result.profile()
    assert profile.total() == near(int(result.out.split()[-1]), 0.03)
    if profile.total("[unsampled]") > profile.total() / 4:
        assert "[unsampled]" in result.warnings or "has no stack" in result.warnings
    if job == "slow_exits":
        assert profile.total("[process exit]") > 0.8 * profile.total("[unsampled]") > 0


@pytest.mark.parametrize("where", HOSTS)
def test_system_time_is_placed_under_its_caller(where):
    profile = timed_job("kernel", where).profile()
    assert profile.total("read") + profile.total("write") > 0.95 * profile.total()


@pytest.mark.parametrize("where", HOSTS)
def test_the_work_of_short_children_is_placed(where):
    result = timed_job("short_children", where)
    assert result.profile().total("work") == near(1500 * MS, 0.25)
    assert result.summary["process_count"] > 3000


@pytest.mark.parametrize("where", HOSTS)
def test_the_work_of_a_crowd_of_threads_is_placed(where):
    assert timed_job("crowd", where).profile().total("work") == near(1000 * MS, 0.05)


@pytest.mark.parametrize("where", HOSTS)
def test_the_work_before_a_slow_exit_is_placed(where):
    assert timed_job("slow_exits", where).profile().total("work") == near(900 * MS, 0.15)


@pytest.mark.parametrize(
    "options", ["--engine timer --hz 5000", "--engine timer --hz 100", "--hz 10000"]
)
def test_weights_do_not_depend_on_the_rate(options):
    profile = record(short_split(), options=f"--cpu {options}", under=ONE_CPU).profile()
    assert profile.total("heavy") == near(300 * MS, 0.1)


def test_work_in_step_with_the_nominal_rate_is_not_favoured():
    options = (
        f"--cpu --hz 2000 {engine_option('perf')}"  # Timers can only follow the kernel's tick.
    )
    profile = record(build("unruly"), "rhythm", options=options).profile()
    assert profile.total("work") / profile.total() == pytest.approx(0.25, abs=0.1)


def test_a_real_stripped_program_has_complete_stacks():
    query = (WORKLOADS / "query.sql").read_text().replace("ROWS", "200000")
    result = record("sqlite3", ":memory:", query)
    assert result.summary["cpu"]["complete_stacks"] >= 0.99
    assert result.profile().total("sqlite3_step") > 0.8 * result.profile().total()


def test_the_files_outlive_the_binary_and_can_be_made_again():
    program = fresh()
    shutil.copy(short_split(), program)
    folder = record(program, graphs=True).folder
    program.unlink()
    assert "heavy" in run("go", "tool", "pprof", "-top", "-cum", folder / "cpu.pprof").out
    ElementTree.parse(folder / "cpu.flame.svg")
    made = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    for path in made:
        path.unlink()
    assert "heavy" in run(VIGIL, "report", folder).out
    for path, content in made.items():
        assert content and path.exists()
        if path.suffix == ".pprof":
            assert gzip.decompress(path.read_bytes()) == gzip.decompress(content)


def test_input_output_and_status_pass_through():
    script = "cat; echo to-stderr >&2; exit 42"
    child = start(VIGIL, "run", "-q", "-o", fresh(), "sh", "-c", script, stdin=subprocess.PIPE)
    result = finish(child, 42, feed="some input")
    assert (result.out, result.err) == ("some input", "to-stderr\n")


def test_a_pipe_closes_when_the_program_closes_it():
    script = "exec >&-; read line"
    child = start(VIGIL, "run", "-q", "-o", fresh(), "sh", "-c", script, stdin=subprocess.PIPE)
    assert child.stdout.read() == ""
    finish(child, feed="\n")


def test_closed_standard_descriptors_stay_closed():
    folder = fresh()
    run("sh", "-c", f"{VIGIL} run -o {folder} sh -c 'test ! -e /proc/$$/fd/0' <&- >&- 2>&-")
    assert "Warning The recording" not in run(VIGIL, "report", folder).out


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_exactly_once(send):
    child = start(VIGIL, "run", "-q", "-o", fresh(), "/usr/bin/python3", "-c", COUNT_SIGNALS)
    child.stdout.readline()
    for _ in range(3):
        send(child.pid, signal.SIGRTMIN)
    os.kill(child.pid, signal.SIGRTMIN + 1)
    assert finish(child).out == "3\n"


def test_a_stray_sigprof_harms_nobody():
    child = start(VIGIL, "run", "-o", fresh(), build("unruly"), "serve", stdin=subprocess.PIPE)
    child.stdout.readline()
    os.kill(child.pid, signal.SIGPROF)
    assert finish(child).out == "ok\n"


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, **variables):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.chdir(SCRATCH)
            for number in (signal.SIGINT, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)
            environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "PS1": "$ ", **variables}
            os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], environment)
        os.set_blocking(self.fd, False)

    def type(self, keys, until):
        seen = bytearray()

        def has_appeared():
            try:
                seen.extend(os.read(self.fd, 65536))
            except BlockingIOError:
                return False
            return re.search(until, seen.decode(errors="replace"))

        os.write(self.fd, keys.encode())
        wait_until(has_appeared)
        return seen.decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
        os.waitpid(self.pid, 0)


def test_ctrl_z_and_ctrl_c_work_on_a_terminal():
    with Terminal() as terminal:
        terminal.type(f"{VIGIL} run -o {fresh()} tr a-z A-Z\nfirst\n", until="FIRST")
        terminal.type("\x1a", until="Stopped")
        terminal.type("fg\nsecond\n", until="SECOND")
        summary = terminal.type("\x03", until=r"Next.*\n")
        assert "SIGINT" in summary and "\x1b[1m" in summary
        terminal.type("echo status $?\n", until="status 130")


def test_no_color_is_respected_and_lines_fit():
    with Terminal(NO_COLOR="1") as terminal:
        folder = fresh()
        summary = terminal.type(
            f"stty cols 80; {VIGIL} run -o {folder} {build('mixed')}\n", r"Next.*\n"
        )
    lines = summary[summary.index("Vigil") :].splitlines()
    assert "\x1b" not in "".join(lines)
    assert max(len(line) for line in lines if str(folder) not in line) <= 80


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["no-such-command"], 127, "not found"),
        (["./no/such/file"], 127, "No such file"),
        (["/etc/passwd"], 126, "chmod"),
        (["/tmp"], 126, "directory"),
        (["--hz", "0", "true"], 125, "1 to 10000"),
        (["--engine", "magic", "true"], 125, "auto, perf, timer or ptrace"),
        (["--heap-rate", "lots", "true"], 125, "512KiB"),
        (["--cpuu", "true"], 125, "--cpu"),
        (["-o", "--cpu", "true"], 125, "-o needs a value before --cpu"),
        (["-o", "--", "true"], 125, "-o needs a value before --"),
        (["--listen", "-o", "out", "true"], 125, "--listen needs a value before -o"),
        (["-o", "/proc/none", "true"], 125, "-o"),
        (["--no-agent", "--engine", "timer", "true"], 125, "agent"),
        ([], 125, "needs a command"),
    ],
)
def test_a_mistake_is_one_line_before_anything_starts(words, status, cause):
    place = fresh()
    place.mkdir()
    result = run(VIGIL, "run", *words, status=status, cwd=place)
    assert len(result.err.splitlines()) == 1 and cause in result.err
    assert not list(place.iterdir())


def test_an_unwritable_folder_is_refused():
    folder = fresh()
    folder.mkdir(mode=0o555)
    result = run(*NOBODY, VIGIL, "run", "-o", folder, "echo", "ran", status=125)
    assert result.out == "" and "Permission denied" in result.err


def test_an_earlier_run_moves_aside_and_other_files_stay():
    folder, broken = fresh(), fresh()
    (folder / "previous").mkdir(parents=True)
    for notes in (folder / "notes.txt", folder / "previous/notes.txt"):
        notes.write_text("mine")
    for word in ("one", "two", "three"):
        run(VIGIL, "run", "-o", folder, "echo", word)
    broken.write_text("#!/no/such/interpreter\n")
    broken.chmod(0o755)
    commands = [
        json.loads((f / "summary.json").read_text())["command"]
        for f in (folder, folder / "previous")
    ]
    assert commands == ["echo three", "echo two"]
    assert "interpreter" in run(VIGIL, "run", "-o", folder, broken, status=127).err
    assert json.loads((folder / "summary.json").read_text())["command"] == "echo three"
    assert (
        (folder / "notes.txt").read_text() == (folder / "previous/notes.txt").read_text() == "mine"
    )


def test_two_runs_cannot_share_a_folder():
    folder = fresh()
    first = start(VIGIL, "run", "-o", folder, build("unruly"), "serve", stdin=subprocess.PIPE)
    first.stdout.readline()
    assert "another run" in run(VIGIL, "run", "-o", folder, "true", status=125).err
    finish(first)


def test_the_default_folder_is_linked_as_latest():
    place = fresh()
    place.mkdir()
    for word in ("one", "two"):
        result = run(VIGIL, "run", "echo", word, cwd=place)
    assert len(list((place / "vigil-out").glob("echo-*"))) == 2
    assert "echo two" in (place / "vigil-out/latest/summary.json").read_text()
    run(
        "sh",
        "-c",
        re.search(r"^Next +(.*?)( +or .*)?$", result.err, re.M)[1],
        cwd=place,
        env={"PATH": f"{VIGIL.parent}:/bin"},
    )


def test_a_duration_ends_the_recording_but_not_the_program():
    result = record(build("split"), options="--cpu -d 0.3")
    assert result.out == "ok\n" and result.summary["ending"]["kind"] == "running"
    assert result.profile().total() <= result.summary["elapsed_ns"] * 1.1 < 1200 * MS


def test_names_stay_text():
    program = fresh() / 'a<b>&"\x1b[31m\n;'
    program.parent.mkdir()
    shutil.copy(build("unruly"), program)
    result = record(program, "work", graphs=True)
    assert "\x1b" not in result.err
    assert result.profile().total("work", process=program.name) > 0
    for picture in result.folder.glob("*.svg"):
        ElementTree.parse(picture)
