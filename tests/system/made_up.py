"""Writes profiles with chosen content, without any of Vigil's code, and runs the file commands."""

import gzip
import json

from support import VIGIL, fresh, run

CPU = ("samples/count", "cpu/nanoseconds")
WALL = ("samples/count", "wall/nanoseconds")
HEAP = ("alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes")


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def pprof_bytes(samples, types=CPU, period=0, program="/bin/app", build_id="", base=0x1000, time=0):
    """A sample is (stack, values) or (stack, values, labels). A stack is "root;leaf", and a frame
    "name" or "name@file:line"."""
    strings, places, parts = {"": 0}, {}, []

    def text(value):
        return strings.setdefault(value, len(strings))

    def place(frame):
        if frame not in places:
            number = places[frame] = len(places) + 1
            name, _, source = frame.partition("@")
            file, _, line = source.partition(":")
            parts.append(field(5, message(number, text(name), 0, text(file))))
            parts.append(
                field(4, message(number, 1, base + number, message(number, int(line or 0))))
            )
        return places[frame]

    kinds = [message(*map(text, kind.split("/"))) for kind in types]
    parts += [field(1, kind) for kind in kinds]
    for stack, values, *labels in samples:
        sample = b"".join(field(1, place(frame)) for frame in reversed(stack.split(";")))
        sample += field(2, b"".join(map(varint, values)))
        for key, value in dict(*labels).items():
            given = (0, value) if isinstance(value, int) else (text(value),)
            sample += field(3, message(text(key), *given))
        parts.append(field(2, sample))
    parts.append(field(3, message(1, base, base + 0x100000, 0, text(program), text(build_id))))
    parts += [field(9, time), field(11, kinds[-1]), field(12, period)]
    return b"".join(parts + [field(6, each.encode(errors="surrogateescape")) for each in strings])


def file_with(content, path=None):
    path = path or fresh()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def pprof(samples, path=None, **header):
    return file_with(gzip.compress(pprof_bytes(samples, **header)), path)


def ticks(count):
    """The values of so many CPU samples of a millisecond."""
    return [count, count * 10**6]


def top(*words):
    """{name: (self, total)}"""
    rows = json.loads(run(VIGIL, "top", "--json", *words).out)["rows"]
    return {row["name"]: (row["self"], row["total"]) for row in rows}


def folded(*words):
    return run(VIGIL, "convert", "--to", "folded", *words).out


def refusal(*words, **how):
    """The one line with which a command fails."""
    result = run(VIGIL, *words, status=2, **how)
    assert result.out == "" and result.err.count("\n") == 1, result
    return result.err
