"""The first inputs of each fuzz target. All are made here, by hand or by running a workload."""

import gzip
import random
import struct

from made_up import HEAP, pprof_bytes, ticks
from support import LIBRARY, ROOT, build, fresh, record
from test_formats import MAPS, SAVED, gperftools_cpu
from test_other_tools import CONTENTION, GO_COUNTS, PERF_SCRIPTS


def recordings():
    runs = [
        record(build("service"), "0.1", "fork"),
        record(build("phases", *LIBRARY), "stop", fresh()),
        record("sh", "-c", "sleep 0.05; kill -SEGV $$", status=None),
        record(build("gpu/kernels", "-lOpenCL"), options="--gpu"),
    ]
    folders = [*(ROOT / "tests/recordings").iterdir(), *(run.folder / "recording" for run in runs)]
    return [path.read_bytes() for folder in folders for path in folder.iterdir()]


def messages():
    """A process of image 1, and then each type of message with each of a few small numbers."""

    def message(kind, value, words=32, tail=16):
        head = struct.pack("<IIIIq", kind, 1, 0, tail, 0)
        return bytes([words]) + head + struct.pack("<Q", value) * words

    hello = message(1, 0, tail=0)
    return [
        hello + b"".join(message(kind, value) for kind in range(2, 18))
        for value in (0, 1, 4096, 5 << 32, 6 << 32, 6 << 32 | 1)
    ]


def pprof_files():
    samples = [("main@a.c:3;work@b.c:9", ticks(3), {"thread": "one", "tid": 7}), ("main", ticks(1))]
    plain = pprof_bytes(samples, build_id="ab12")
    return [plain, gzip.compress(plain), pprof_bytes([("main;keep", [1, 8, 1, 8])], HEAP)]


def gperftools_files():
    records = [(3, 0x400010, 0x400010, 0x400021), (2, 0x400010, 0x400021)]
    heap = (
        "heap profile: 2: 72 [3: 80] @ {}\n1: 8 [2: 16] @ 0x400010 0x400021\n1: 64 [1: 64] @ 0x4\n"
    )
    return [
        *(gperftools_cpu(records, layout) for layout in ("<Q", ">Q", "<I", ">I")),
        *(
            heap.format(kind).encode() + b"\nMAPPED_LIBRARIES:\n" + MAPS
            for kind in ("heapprofile", "heap_v2/524288", "growth")
        ),
    ]


def jemalloc_files():
    counts = "  t*: 2: 4096 [5: 8192]\n  t0: 2: 4096 [5: 8192]\n"
    text = f"heap_v2/524288\n{counts}@ 0x400010 0x400021\n{counts}\nMAPPED_LIBRARIES:\n"
    return [text.encode() + MAPS]


def text_files():
    texts = [*(text for text, _ in PERF_SCRIPTS.values()), CONTENTION, GO_COUNTS]
    return [text.encode() for text in texts]


def folded_files():
    return [*SAVED.values(), b"a 0.25\nb 2e3\n", b"a;b_[k] 1 2\nb 3 4\n"]


def perf_maps():
    return [b"7f0010 40 JS:*first a.js:1\n7f0050 800 second\n0x7f0020 0x10 reused\n7f1"]


def go_segment(magic, rest):
    """One function of 64 bytes with an inlined call, laid out as runtime/go/table.c describes."""
    names, units, files, values, functions, module = 64, 96, 104, 112, 128, 256
    runs = bytes([0, 2, 4, 32, 60, 0, 2, 64, 0])
    function = struct.pack("<9I", 0, 1, 0, 0, 1, 6, 1, 3, 0) + bytes(rest) + bytes([0, 0, 0, 8])
    parts = {
        0: struct.pack("<II7Q", magic, 0x08010000, 1, 0, 0, names, units, files, values),
        names: struct.pack("<Q", functions) + b"\0runtime.clone\0",
        files: b"a.go\0",
        values: runs,
        functions: struct.pack("<4I", 0, 16, 64, 0) + function + struct.pack("<3I", 0, 0, 6),
        module: struct.pack("<41Q", 0x1000, 0x1000 + names, *[0x1000 + 200] * 39),
    }
    segment = bytearray(600)
    for offset, part in parts.items():
        segment[offset : offset + len(part)] = part
    segment[functions + 20] = 9  # The name follows the header's last word.
    return bytes(segment)


def go_tables():
    return [go_segment(0xFFFFFFF0, 0), go_segment(0xFFFFFFF1, 4) + b"\0"]


def stacks():
    dice = random.Random(1)

    def word():
        return struct.pack("<Q", dice.choice([1, 2, 3, 3, 4]) << 61 | dice.getrandbits(20))

    on_stack = struct.pack("<Q", 3 << 61)
    return [
        dice.randbytes(8) + b"".join(on_stack if i == 7 else word() for i in range(100))
        for _ in range(200)
    ]


def elf_files():
    small = ["-shared", "-fPIC", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro"]
    ways = [
        ["-gdwarf-4"],
        ["-gdwarf-5"],
        ["-gz"],
        ["-s"],
        ["-g0", "-fno-asynchronous-unwind-tables"],
    ]
    return [build("split", *small, *way).read_bytes() for way in ways]


# Each target's program and seeds.
TARGETS = {
    "recording": ("recording", recordings),
    "ring": ("ring", messages),
    "pprof": ("profile", pprof_files),
    "gperftools": ("profile", gperftools_files),
    "jemalloc": ("profile", jemalloc_files),
    "perf-and-go": ("profile", text_files),
    "folded": ("profile", folded_files),
    "perf-map": ("perf_map", perf_maps),
    "go-tables": ("go_tables", go_tables),
    "unwinder": ("unwinder", stacks),
    "elf": ("elf", elf_files),
}
