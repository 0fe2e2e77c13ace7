"""Phases and labels for a Python program that runs under `vigil run`.

    import vigil

    vigil.phase("load")                  # until the next phase, for every thread
    with vigil.phase("solve"):           # or for a block
        with vigil.label("tenant", "a"):  # for this thread
            ...

Copy this file beside your code. Without Vigil it does nothing.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable

__all__ = ["label", "phase"]


def _find(name: str, count: int) -> Callable[..., None]:
    try:
        function = getattr(ctypes.PyDLL(None), name)  # PyDLL keeps the GIL during a call.
    except (AttributeError, OSError, TypeError):
        return lambda *_: None
    function.argtypes, function.restype = [ctypes.c_char_p] * count, None
    return function  # type: ignore[no-any-return]


_mark_phase, _mark_label = _find("vigil_phase", 1), _find("vigil_label", 2)
_phase: str | None = None
_labels = threading.local()


def _bytes(text: object) -> bytes | None:
    return None if text is None else str(text).encode(errors="replace")


class _Mark:
    """In force already. At the end of a `with` block, what was in force before returns."""

    def __init__(self, undo: Callable[[], object]) -> None:
        self._undo = undo

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._undo()


def phase(name: str | None) -> _Mark:
    """Ends the current phase and begins one called `name`. None begins none."""
    global _phase  # noqa: PLW0603
    before, _phase = _phase, name
    _mark_phase(_bytes(name))
    return _Mark(lambda: phase(before))


def label(key: str, value: object) -> _Mark:
    """Gives this thread's samples the label `key` from now on. A `value` of None removes it."""
    before, vars(_labels)[key] = vars(_labels).get(key), value
    _mark_label(_bytes(key), _bytes(value))
    return _Mark(lambda: label(key, before))
