"""soak.py [RUNS [SEED]]: every kind of program and profile, with each engine at the highest rates,
and the program or the recorder killed at a random moment. It fails on a hang, a disturbed program,
an unreadable file, or a whole run that lacks what its program is known to do."""

import contextlib
import gzip
import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from pprof_file import Profile  # noqa: E402
from support import (  # noqa: E402
    HOSTS,
    NO_GRAPHS,
    SCRATCH,
    VIGIL,
    build,
    build_go,
    finish,
    fresh,
    host,
    perf_works,
    run,
)
from test_survival import ENDINGS, HOSTILE  # noqa: E402

HIGHEST_RATES = "--cpu --wall --heap --hz 10000 --wall-hz 1000 --heap-rate 1 --wait"
ENGINES = ("auto", "timer", "perf", "ptrace")
VICTIMS = ("program", "recorder", "program", "recorder", "nobody")
PYTHON = """import _thread, time
def work(done):
    kept = [bytes(4000) for _ in range(50)]
    while time.thread_time() < 0.012: pass
    done.release()
done = _thread.allocate_lock()
done.acquire()
_thread.start_new_thread(work, (done,))
sum(range(300000)), done.acquire(), print("ok")"""


class Case(NamedTuple):
    command: list
    output: str
    shows: tuple  # a file, and a function that a whole run has in it
    seconds: float = 0.1  # about how long it runs
    status: int = 0
    options: str = ""


def kinds():
    """For each, its share of the runs and its cases."""
    exits, hostile = (build(name, "-DWORK_MS=50") for name in ("exits", "hostile"))
    causes, held = build("causes", "-DSHORT_MS=30"), ("mem.pprof", "hold_memory")
    waits = ("mutex", "rwlock", "condition", "join", "pipe", "child")
    python = ["/usr/bin/python3", "-IS", "-c", PYTHON]
    lost, kernels = build("lost"), build("gpu/kernels", "-lOpenCL")
    return {
        "endings": (
            20,
            [Case([exits, m], f"ending by {m}\n", held, status=s) for m, s in ENDINGS.items()],
        ),
        "hostile": (28, [Case([hostile, mode], "ok\n", held) for mode in HOSTILE]),
        "threads": (1, [Case([hostile, "many_threads"], "ok\n", held, 0.5)]),
        "blame": (12, [Case([causes, m], "", ("blame.pprof", "cause_long"), 0.15) for m in waits]),
        "leaks": (
            12,
            [
                Case([lost, mode], "", ("lost.pprof", "lose_ring"), options="--leaks")
                for mode in ("exit", "_exit")
            ],
        ),
        "Python": (13, [Case(python, "ok\n", ("mem.pprof", "work"))]),
        "Go": (
            13,
            [
                Case([build_go("at_rest.go")], "\n", shows)
                for shows in (("mem.pprof", "main.main"), ("wall.pprof", "main.main.func1"))
            ],
        ),
        "OpenCL": (1, [Case([kernels], "ok\n", ("gpu.pprof", "launch_stir"), 0.5, 0, "--gpu")]),
    }


def command_of(vigil, name):
    """A descriptor for the profiled process, once it has started."""
    while vigil.poll() is None:
        with contextlib.suppress(OSError):
            for pid in Path(f"/proc/{vigil.pid}/task/{vigil.pid}/children").read_text().split():
                if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                    return os.pidfd_open(int(pid))
        time.sleep(0.004)
    return None


def strike(vigil, case, victim, share):
    command = command_of(vigil, Path(case.command[0]).name)
    if command is None:
        return
    has_ended = select.select([command], [], [], share * case.seconds)[0]
    if victim == "recorder":
        time.sleep(0.03 * share if has_ended else 0)  # It is writing the reports.
        vigil.kill()
    else:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(command, signal.SIGKILL)
    os.close(command)


def check_files(folder, is_thorough):
    """Parsing in Python takes longer than the run, so most runs have only their checksums tried."""
    for path in folder.iterdir():
        if path.suffix == ".pprof":
            assert Profile(path).types if is_thorough else gzip.decompress(path.read_bytes())
        elif path.suffix == ".svg" and is_thorough:
            ElementTree.parse(path)
    assert json.loads((folder / "summary.json").read_text())


def try_case(case, where, engine, victim, dice, folder):
    is_thorough = dice.random() < 0.1
    env = {"DEBUGINFOD_URLS": "", **({} if is_thorough else NO_GRAPHS)}
    options = f"{HIGHEST_RATES} --engine {engine} {case.options}".split()
    vigil = subprocess.Popen(
        [*host(where), VIGIL, "run", "-q", "-o", folder, *options, "--", *case.command],
        cwd=SCRATCH,
        env={**os.environ, "POCL_CACHE_DIR": f"{SCRATCH}/pocl-{where}", **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    )
    if victim != "nobody":
        strike(vigil, case, victim, dice.random() ** 2)
    result = finish(vigil, status=None, patience=30)
    is_killed = victim != "nobody" and result.status == -signal.SIGKILL
    # A daemon is killed after the command has ended well.
    is_killed |= victim == "program" and "daemon" in case.command and not result.out
    assert result.out == case.output or (victim == "program" and is_killed), result.out
    assert result.status == case.status or is_killed, (result.status, result.err)
    assert result.err == "", result.err
    if victim == "recorder":
        run(VIGIL, "report", "-q", folder, env=env)
    check_files(folder, is_thorough)
    if not is_killed:
        file, function = case.shows
        entry = bytes([6 << 3 | 2, len(function)]) + function.encode()  # in the table of strings
        assert entry in gzip.decompress((folder / file).read_bytes()), f"{file} has no {function}"
    return is_killed


def one_run(all_kinds, seed):
    dice, folder = random.Random(seed), fresh()
    (kind,) = dice.choices(list(all_kinds), [share for share, _ in all_kinds.values()])
    case, where, victim = map(dice.choice, (all_kinds[kind][1], HOSTS, VICTIMS))
    engine = dice.choice([each for each in ENGINES if each != "perf" or perf_works(where)])
    try:
        is_killed = try_case(case, where, engine, victim, dice, folder)
    except Exception as problem:
        why = "it hung" if isinstance(problem, subprocess.TimeoutExpired) else repr(problem)
        name = f"{kind} {case.command[1] if len(case.command) == 2 else ''}"
        print(f"seed {seed}: {name}, {where}, {engine}, killing {victim}: {why}", flush=True)
        return ["failed"]
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return ["passed", kind, f"engine {engine}", f"killed {victim if is_killed else 'nobody'}"]


def main(runs=2000, first=0):
    # A shell in the background or nohup ignores these, and some programs end by them.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    for where in HOSTS:
        perf_works(where)
    with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
        results = pool.map(partial(one_run, kinds()), range(first, first + runs))
        counts = Counter(word for words in results for word in words)
    passed, failed, used = counts.pop("passed", 0), counts.pop("failed", 0), sum(os.times()[:4])
    print("soak:", ", ".join(f"{word} {count}" for word, count in sorted(counts.items())))
    print(f"soak: {passed} passed, {failed} failed, in {used / runs:.2f} s of CPU a run")
    return failed > 0


if __name__ == "__main__":
    try:
        sys.exit(main(*map(int, sys.argv[1:])))
    finally:
        shutil.rmtree(SCRATCH)
