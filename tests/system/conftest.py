import shutil

import pytest
from solitude import in_company
from support import SCRATCH


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol():
    with in_company():
        yield


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)
