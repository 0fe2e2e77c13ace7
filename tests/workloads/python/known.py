"""known.py [kill]: each function below `entry` takes a known time or amount, in its own way.

A line that ends in a name in capitals is one that the tests look for.
"""

import asyncio
import ctypes
import os
import sys
import threading
import time

import vigil

SHARE = 0.1


def spin(seconds=SHARE):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(5000))  # SPIN


class Outer:
    class Größe:
        @staticmethod
        def method():
            def inner():
                spin()  # INNER

            inner()


def compare(_left, _right):
    spin()
    return 0


def sort_in_c():
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, kind(compare))


def generate():
    yield spin()


async def coroutine():
    await asyncio.sleep(0)
    spin()


def recurse(depth):
    return recurse(depth - 1) if depth else spin()


def short_lived_code():
    """The functions are alike, and each is freed before the next takes its place."""
    for number in range(40):
        name, scope = ("even_", "odd__")[number % 2], {"spin_" + "even_": spin_even}
        scope["spin_odd__"] = spin_odd
        exec(f"def {name}{number:02}(): spin_{name}()\n{name}{number:02}()", scope)
        scope.clear()


def spin_even():
    spin(SHARE / 20)


def spin_odd():
    spin(SHARE / 20)


def nap():
    time.sleep(2 * SHARE)  # NAP


def rival(start):
    start.wait()
    spin()


def locked_out(lock):
    with lock:
        pass


def compete():
    lock, start = threading.Lock(), threading.Barrier(2)
    threads = [threading.Thread(target=rival, args=(start,)) for _ in range(2)]
    with lock:
        threading.Thread(target=locked_out, args=(lock,)).start()
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def forked():
    if os.fork() == 0:
        spin()
        os._exit(0)
    os.wait()


def hold_objects(slots, data):
    for i in range(len(slots)):
        slots[i] = data[:31]  # OBJECTS


def hold_buffer():
    return bytearray(8 << 20)  # BUFFER


def entry():
    with vigil.phase("first"), vigil.label("tenant", 7):
        Outer.Größe.method()
    sort_in_c()
    list(generate())
    asyncio.run(coroutine())
    recurse(900)
    short_lived_code()
    compete()
    forked()
    kept = [[None] * (1 << 18), hold_buffer()]
    hold_objects(kept[0], bytes(64))
    nap()


entry()
if sys.argv[1:] == ["kill"]:
    os.kill(os.getpid(), 9)
