"""Chooses the programs, and prints how much of each one's time Vigil could place."""

import shutil
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from programs import PROGRAMS  # noqa: E402
from support import HOSTS, SCRATCH  # noqa: E402

AIMS = {"placed": 0.95, "complete": 0.999}


def pytest_addoption(parser):
    parser.addoption("--only", default="", help="these programs, with spaces between them")
    parser.addoption("--quick", action="store_true", help="the programs of `make test`")


def chosen(config):
    names, known = config.getoption("only").split(), [program.name for program in PROGRAMS]
    if unknown := set(names) - set(known):
        raise pytest.UsageError(f"the corpus has no {min(unknown)}; it has {', '.join(known)}")
    if names:
        return [program for program in PROGRAMS if program.name in names]
    return [program for program in PROGRAMS if program.is_quick or not config.getoption("quick")]


def pytest_configure(config):
    chosen(config)


def pytest_generate_tests(metafunc):
    # A program's runs stay on one worker, which prepares its files and runs it alone just once.
    metafunc.parametrize(
        ("program", "where"),
        [
            pytest.param(p, where, id=f"{p.name}-{where}", marks=pytest.mark.xdist_group(p.name))
            for p in chosen(metafunc.config)
            for where in HOSTS
        ],
    )


def cell(figures):
    if not figures:
        return f"{'-':>9}{'':18}"
    shares = (f"{figures[key]:8.1%}{' *'[figures[key] < aim]}" for key, aim in AIMS.items())
    return f"{figures['seconds']:7.2f} s{''.join(shares)}"


def pytest_terminal_summary(terminalreporter):
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    runs = [dict(report.user_properties) for report in reports if report.user_properties]
    by_name = {(run["program"], run["where"]): run for run in runs}
    write = terminalreporter.write_line
    write(f"{'':12}" + "".join(f"{where:>26} " for where in HOSTS))
    write(f"{'':12}" + f"{'CPU':>9}{'stack':>8}{'complete':>9} " * len(HOSTS))
    for name in sorted({name for name, _ in by_name}):
        write(f"{name:12}" + "".join(cell(by_name.get((name, where))) for where in HOSTS))
    write(
        f"* A stack for less than {AIMS['placed']:.0%} of the CPU time, "
        f"or less than {AIMS['complete']:.1%} of the stacks complete."
    )


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)
