"""soak.py [RUNS [SEED]]: the survival matrix at the highest rates, with the program or the recorder
killed at a random moment. It fails on a hang, a disturbed program or an unreadable file."""

import contextlib
import os
import random
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from pprof_file import Profile  # noqa: E402
from support import HOSTS, SCRATCH, VIGIL, build, finish, fresh, host, run, start  # noqa: E402
from test_survival import ENDINGS, HOSTILE  # noqa: E402

HIGHEST_RATES = ["--hz", "10000", "--wall-hz", "1000", "--heap-rate", "1", "--wait"]


def command_of(vigil):
    """A descriptor for the profiled process, once it has started."""
    while vigil.poll() is None:
        with contextlib.suppress(OSError):
            for pid in Path(f"/proc/{vigil.pid}/task/{vigil.pid}/children").read_text().split():
                if Path(f"/proc/{pid}/comm").read_text().strip() in ("exits", "hostile"):
                    return os.pidfd_open(int(pid))
        time.sleep(0.001)
    return None


def check_files(folder):
    for path in folder.iterdir():
        if path.suffix == ".pprof":
            assert Profile(path).types
        elif path.suffix == ".svg":
            ElementTree.parse(path)
    assert (folder / "summary.json").stat().st_size


def one_run(seed):
    dice = random.Random(seed)
    mode, where = dice.choice([*ENDINGS, *HOSTILE, "many_threads"]), dice.choice(HOSTS)
    victim, folder = dice.choice(["program", "recorder", "program", "recorder", "nobody"]), fresh()
    program = build("exits" if mode in ENDINGS else "hostile")
    try:
        vigil = start(*host(where), VIGIL, "run", "-q", "-o", folder, *HIGHEST_RATES, program, mode)
        command = command_of(vigil)
        time.sleep(dice.uniform(0, 0.7) * dice.random())
        if victim == "recorder":
            vigil.kill()
        elif victim == "program" and command:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(command, signal.SIGKILL)
        result = finish(vigil, status=None)
        if command:
            os.close(command)
        right_output = f"ending by {mode}\n" if mode in ENDINGS else "ok\n"
        assert result.out == right_output or (victim == "program" and not result.out), result.out
        assert result.status == ENDINGS.get(mode, 0) or (
            victim != "nobody" and result.status == -9
        ), result.status
        assert result.err == "", result.err
        if victim == "recorder":
            run(VIGIL, "report", "-q", folder)
        check_files(folder)
    except Exception as problem:
        print(f"seed {seed}: {mode}, {where}, killing {victim}: {problem!r}", flush=True)
        return False
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return True


def main():
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for name in ("exits", "hostile", "no_perf"):
        build(name)
    with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
        passed = sum(pool.map(one_run, range(first, first + runs)))
    shutil.rmtree(SCRATCH)
    print(f"soak: {passed} passed, {runs - passed} failed")
    return passed != runs


if __name__ == "__main__":
    sys.exit(main())
