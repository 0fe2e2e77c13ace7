"""Calls into the allocator through a pointer from dlsym are counted."""

import pytest
from support import MIB, build, record

CTYPES = """
import ctypes
libc = ctypes.CDLL("libc.so.6")
libc.free.argtypes = [ctypes.c_void_p]
libc.malloc.restype = libc.strdup.restype = ctypes.c_void_p
def released(): libc.free(libc.strdup(b"x" * (40 << 20)))
def held(): libc.malloc(8 << 20)
released(); held()
"""


@pytest.mark.parametrize("asker", ["program", "plug-in", "jemalloc"])
def test_every_way_of_asking_gives_a_call_that_is_counted(asker):
    flags = ["-DJEMALLOC", "-Wl,--no-as-needed", "-ljemalloc"] if asker == "jemalloc" else []
    plugin = [build("by_name", "-shared", "-fPIC")] if asker == "plug-in" else []
    result = record(build("by_name", *flags), *plugin, options="-q --heap --heap-rate 1")
    profile = result.profile("mem.pprof")
    assert profile.total("held") == 3000
    assert (profile.total("released"), profile.total("released", kind="alloc_space")) == (0, 3000)


def test_what_ctypes_frees_is_not_live():
    profile = record("/usr/bin/python3", "-c", CTYPES, options="-q --heap").profile("mem.pprof")
    assert profile.total("released", kind="alloc_space") >= 80 * MIB
    assert profile.total("released") < MIB and profile.total("held") >= 8 * MIB
