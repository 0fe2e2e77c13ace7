import shutil

from support import SCRATCH


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)
