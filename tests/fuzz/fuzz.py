"""fuzz.py BUILD [SECONDS] [TARGET...]: runs each fuzz target, ten minutes by default. BUILD keeps
the corpora from one run to the next, the logs, and any input that fails."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from seeds import TARGETS  # noqa: E402
from support import SCRATCH  # noqa: E402


def plant_seeds(build, name):
    corpus = build / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    program, make = TARGETS[name]
    seeds = make(build / "fuzzers" / program) if make.__module__ == "copies" else make()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)


def fuzz(build, seconds, name):
    log = build / f"{name}.log"
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={build}/{name}-"]
    with log.open("w") as output:
        status = subprocess.call(
            [build / "fuzzers" / TARGETS[name][0], *options, build / "corpus" / name],
            cwd=SCRATCH,
            env={**os.environ, "DEBUGINFOD_URLS": "", "UBSAN_OPTIONS": "print_stacktrace=1"},
            stderr=output,
        )
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))
    if status or not done:
        print(f"fuzz: {name} FAILED; see {log}", flush=True)
        return False
    print(f"fuzz: {name} held for {int(done[1]):,} inputs, over {done[2]} edges", flush=True)
    return True


def main(build, *words):
    seconds = next((word for word in words if word.isdigit()), "600")
    names = [word for word in words if not word.isdigit()] or list(TARGETS)
    for name in names:
        if name not in TARGETS:
            return f"there is no target {name!r}; choose from {', '.join(TARGETS)}"
        plant_seeds(build, name)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not all(list(pool.map(partial(fuzz, build, seconds), names)))


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]).resolve(), *sys.argv[2:]))
    finally:
        shutil.rmtree(SCRATCH)
