"""Lets one test have the CPUs while the other workers wait between theirs."""

import contextlib
import fcntl

from support import BUILD

_room, _door = ((BUILD / f"tests.{name}").open("a") for name in ("room", "door"))


def _enter(how):
    """Whoever waits for the room holds the door, so nobody overtakes."""
    fcntl.flock(_room, fcntl.LOCK_UN)
    fcntl.flock(_door, fcntl.LOCK_EX)
    fcntl.flock(_room, how)
    fcntl.flock(_door, fcntl.LOCK_UN)


@contextlib.contextmanager
def in_company():
    _enter(fcntl.LOCK_SH)
    try:
        yield
    finally:
        fcntl.flock(_room, fcntl.LOCK_UN)


@contextlib.contextmanager
def alone():
    _enter(fcntl.LOCK_EX)
    try:
        yield
    finally:
        _enter(fcntl.LOCK_SH)
