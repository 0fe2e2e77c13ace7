"""Keeps what a compiler made, for the other workers and for later runs."""

import fcntl
import hashlib
import shutil
from pathlib import Path


def _digest(parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _identity(compiler):
    found = shutil.which(compiler)
    return found and Path(found).stat().st_mtime_ns


def kept(cache, recipe, sources, make):
    """A folder in `cache` that `make(folder)` has filled. There is one for each `recipe`, a list
    that begins with the compiler. It is filled anew when that or one of `sources` changes."""
    folder = cache / _digest(recipe)
    state = _digest([_identity(recipe[0]), *(path.read_bytes() for path in sources)])
    cache.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".state").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != state or not folder.is_dir():
            stamp.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.write(state)
    return folder
