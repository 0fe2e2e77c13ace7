"""Runs the benchmarks: run.py for all of them, or run.py NAME [ARGUMENT...] for one."""

import subprocess
import sys
from pathlib import Path

from measure import BUILD

SHARED = ("run", "measure", "turns")


def benchmarks() -> dict[str, list[str | Path]]:
    here = Path(__file__).resolve().parent
    found: dict[str, list[str | Path]] = {
        path.stem: [BUILD / "benchmarks" / path.stem] for path in sorted(here.glob("*.c"))
    }
    found |= {path.stem: [sys.executable, path] for path in sorted(here.glob("*.py"))}
    return {name: command for name, command in found.items() if name not in SHARED}


def main(arguments: list[str]) -> None:
    known = benchmarks()
    if arguments and arguments[0] not in known:
        sys.exit(f"there is no benchmark {arguments[0]!r}; choose from {', '.join(known)}")
    for name in arguments[:1] or known:
        subprocess.run([*known[name], *arguments[1:]], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
