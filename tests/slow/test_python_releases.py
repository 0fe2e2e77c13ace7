"""The tests of Python's frames, on each release from conda-forge."""

import tempfile
from pathlib import Path

import pytest
from support import run
from test_python import *  # noqa: F403

# These two bring their own interpreter.
del test_a_program_with_python_in_it_keeps_its_own_frames  # noqa: F821
del test_an_unknown_version_gets_native_stacks_and_a_reason  # noqa: F821

RELEASES = [f"python=3.{minor}" for minor in range(9, 16)] + ["python-freethreading=3.14"]


@pytest.fixture(scope="module", params=RELEASES)
def python(request):
    # Not in the build folder, which an unprivileged user may be unable to reach.
    place = Path(tempfile.gettempdir()) / "vigil-pythons" / request.param.replace("=", "-")
    if not place.exists():
        run("micromamba", "create", "-yq", "-p", place, "-c", "conda-forge", request.param)
    return place / "bin/python"
