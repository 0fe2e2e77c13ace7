"""Prints where a reader of its frames must look, and waits deep in a call for its input to end."""

import ctypes
import sys
import threading


def address(name):
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))


class Größe:
    def __init__(self):
        sorted([1], key=lambda _: next(等待()))


def 等待():
    minor = sys.version_info.minor
    version = address("Py_Version") if minor > 10 else minor
    print(version, address("_PyRuntime"), threading.get_ident(), flush=True)
    yield sys.stdin.read()


Größe()
