"""The first inputs of each fuzz target. All are made here, by hand or by running a workload."""

import ctypes
import gzip
import random
import shutil
import struct
import time
from pathlib import Path

import copies
from made_up import HEAP, pprof_bytes, ticks
from support import LIBRARY, ROOT, WORKLOADS, build, build_go, fresh, perf_works, record, run
from test_formats import MAPS, SAVED, gperftools_cpu
from test_other_tools import CONTENTION, GO_COUNTS, PERF_SCRIPTS, STRANGERS


def recordings():
    runs = [
        record(build("service"), "0.1", "fork"),
        record(build("phases", *LIBRARY), "stop", fresh()),
        record("sh", "-c", "sleep 0.05; kill -SEGV $$", status=None),
        record(build("at_rest"), options="--leaks --heap-rate 1"),
        record(build_go("profiles.go")),
        record("/usr/bin/python3", WORKLOADS / "python/at_rest.py"),
        record(build("gpu/kernels", "-lOpenCL"), options="--gpu"),
    ]
    folders = [*(ROOT / "tests/recordings").iterdir(), *(one.folder / "recording" for one in runs)]
    return [path.read_bytes() for folder in folders for path in folder.iterdir()]


def messages():
    """A process of image 1, and then each type of message with each of a few small numbers."""

    def message(kind, value, words=32, tail=16):
        head = struct.pack("<IIIIq", kind, 1, 0, tail, 0)
        return bytes([words]) + head + struct.pack("<Q", value) * words

    hello = message(1, 0, tail=0)
    return [
        hello + b"".join(message(kind, value) for kind in range(2, 32))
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


def perf_scripts():
    texts = [text for text, _ in PERF_SCRIPTS.values()]
    if shutil.which("perf") and perf_works():
        events = ["-e", "task-clock,page-faults", "-F", "99", "-o", data := fresh()]
        run("perf", "record", "-q", "-N", "-g", *events, build("churn"), "2000000")
        ways = ["--header", "-G", "-F+srcline", "--show-task-events", "-Fcomm,tid,ip,sym"]
        texts += [run("perf", "script", "-i", data, way).out[:6000] for way in ways]
    return [text.encode() for text in texts]


def go_files():
    (folder := fresh()).mkdir()
    run(build_go("profiles.go"), cwd=folder)
    real = [path.read_bytes() for path in sorted(folder.iterdir())]
    real = [gzip.decompress(each) if each[:1] == b"\x1f" else each[:6000] for each in real]
    return [*real, CONTENTION.encode(), GO_COUNTS.encode()]


def folded_files():
    strangers = [text.encode() for text in STRANGERS.values()]
    return [*SAVED.values(), *strangers, b"a 0.25\nb 2e3\n", b"a;b_[k] 1 2\nb 3 4\n"]


def perf_maps():
    return [b"7f0010 40 JS:*first a.js:1\n7f0050 800 second\n0x7f0020 0x10 reused\n7f1"]


def jitdumps():
    """Some of node's records, less their code, and then a move of the last."""
    (folder := fresh()).mkdir()
    script = "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } f(27)"
    run("node", "--perf-prof", "-e", script, cwd=folder)
    dump, at, records = next(folder.glob("jit-*.dump")).read_bytes(), 40, []
    while at + 56 < len(dump):
        kind, size = struct.unpack_from("<II", dump, at)
        kept = dump.index(0, at + 56) + 1 - at if kind == 0 else min(size, 64)
        records.append(struct.pack("<II", kind, kept) + dump[at + 8 : at + kept])
        at += size
    last = next(each for each in reversed(records) if each[0] == 0)
    move = struct.pack("<II", 1, 64) + last[8:40] + struct.pack("<3Q", 0x7000, 64, 0)
    return [dump[:40] + b"".join(part) + last + move for part in (records[:8], records[-16:])]


def python_sources():
    return [path.read_bytes() for path in sorted(WORKLOADS.glob("python/*.py"))]


def seccomp_filters():
    """As libseccomp compiles them, in a row and as a tree."""
    library, seeds = ctypes.CDLL("libseccomp.so.2"), []
    library.seccomp_init.restype = ctypes.c_void_p
    allow, errno, kill, optimize = 0x7FFF0000, 0x50001, 0, 8
    for otherwise, action, level in ((errno, allow, 1), (kill, allow, 2), (allow, errno, 2)):
        rules = ctypes.c_void_p(library.seccomp_init(otherwise))
        library.seccomp_attr_set(rules, optimize, level)
        for number in range(0, 240, 5):
            test = struct.pack("<IIQQ", number % 3, 1 + number % 7, number << 28, 1)
            library.seccomp_rule_add_array(rules, action, number, number % 2, test)
        with (path := fresh()).open("wb") as file:
            assert library.seccomp_export_bpf(rules, file.fileno()) == 0
        seeds.append(bytes(48) + path.read_bytes())
    return seeds


def phase_messages():
    now = time.monotonic_ns()
    texts = [
        f"hello\nsync\nphase {now} 10 4096 load\nphase {now} 30 8192 \nphase 1 31 9000 x y\nstop",
        "phase 0 0 0 a\nphase 0 0 0 b\nphase 0 0 0 a\nsync",
    ]
    return [text.encode() for text in texts]


def names():
    return [
        b"curl\0-u\0me:pw\0--token=abc\0https://me:pw@example.org/?key=1\0",
        b"sh\0-c\0PGPASSWORD='a b' psql --password \"c\" | mysql -pd\0",
        b"std::map<int, std::pair<char, long> >::operator<<(int (*)(char)) const",
        "<alloc::vec::Vec<T> as core::ops::Drop>::drop 等待".encode(),
        b"JS:*first /a/b.js:1:7",
        b"py::Box.method:/a/b.py",
        b"int java.util.Map.get(java.lang.Object) [c2]",
        Path("/proc/self/maps").read_bytes()[:1500],
    ]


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


SMALL = ["-shared", "-fPIC", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro"]


def elf_files():
    ways = [
        ["-gdwarf-4"],
        ["-gdwarf-5"],
        ["-gz"],
        ["-s"],
        ["-g0", "-fno-asynchronous-unwind-tables"],
    ]
    return [build("split", *SMALL, *way).read_bytes() for way in ways]


def elf_files_with_packages():
    seeds = []
    for compiler, version, packer in (("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")):
        (folder := fresh()).mkdir()
        flags = ["-O2", "-fPIC", f"-gdwarf-{version}", "-gsplit-dwarf", "-c"]
        run(compiler, *flags, WORKLOADS / "twins.c", cwd=folder)
        run(compiler, *SMALL, "twins.o", "-o", "twins", cwd=folder)
        run(packer, "-o", "twins.dwp", "twins.dwo", cwd=folder)
        seeds.append(
            b"\n.dwp\n".join((folder / name).read_bytes() for name in ("twins", "twins.dwp"))
        )
    return seeds


# Each target's program and seeds. Those of copies.py need the program.
TARGETS = {
    "recording": ("recording", recordings),
    "ring": ("ring", messages),
    "pprof": ("profile", pprof_files),
    "gperftools": ("profile", gperftools_files),
    "jemalloc": ("profile", jemalloc_files),
    "perf-script": ("profile", perf_scripts),
    "go-profiles": ("profile", go_files),
    "folded": ("profile", folded_files),
    "perf-map": ("perf_map", perf_maps),
    "go-tables": ("go_tables", go_tables),
    "unwinder": ("unwinder", stacks),
    "elf": ("elf", elf_files),
    "dwp": ("elf", elf_files_with_packages),
    "jitdump": ("jitdump", jitdumps),
    "python-frames": ("python_frames", copies.python_frames),
    "python-source": ("python_source", python_sources),
    "glibc-heap": ("glibc_heap", copies.glibc_heaps),
    "go-memory": ("go_memory", copies.go_memory),
    "go-layout": ("go_layout", copies.go_changes),
    "phase-socket": ("phase_socket", phase_messages),
    "seccomp": ("seccomp", seccomp_filters),
    "blocked": ("blocked", copies.blocked_threads),
    "names": ("names", names),
}
