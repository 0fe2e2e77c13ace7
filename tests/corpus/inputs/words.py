"""Counts a file's words in a pool of processes, and packs the result in a pool of threads."""

import json
import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path


def count(part):
    return Counter(Path(sys.argv[1]).read_text()[part * 10**6 :][: 10**6].split())


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as processes, ThreadPoolExecutor(2) as threads:
        texts = (json.dumps(counts).encode() for counts in processes.map(count, range(2)))
        print([zlib.crc32(packed) for packed in threads.map(zlib.compress, texts)])
