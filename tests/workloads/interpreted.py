"""Spends 300 ms of CPU time in spin, under outer."""

import os
import time
from pathlib import Path


def spin():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(10000))


def outer():
    spin()


outer()
Path(f"/tmp/perf-{os.getpid()}.map").unlink(missing_ok=True)
