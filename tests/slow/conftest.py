"""Tests that fetch packages or boot kernels. Each file has a make target of its own."""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "system"))
from support import SCRATCH  # noqa: E402


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)
