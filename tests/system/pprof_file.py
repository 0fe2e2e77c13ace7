"""Decodes pprof files without any of Vigil's code."""

import gzip
from collections import namedtuple

Frame = namedtuple("Frame", "name file line")
Sample = namedtuple("Sample", "stack frames values labels")  # stack: names, leaf first


def _varints(stream):
    value = shift = 0
    for byte in stream:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value if value < 1 << 63 else value - (1 << 64)
            value = shift = 0


class _Message:
    def __init__(self, data):
        self.fields = {}
        stream = iter(data)
        numbers = _varints(stream)
        for tag in numbers:
            value = next(numbers)
            if tag % 8 == 2:
                value = bytes(next(stream) for _ in range(value))
            self.fields.setdefault(tag // 8, []).append(value)

    def __getitem__(self, number):
        return self.fields.get(number, [0])[-1]

    def children(self, number):
        return [_Message(data) for data in self.fields.get(number, [])]

    def repeated(self, number):
        parts = self.fields.get(number, [])
        return [n for part in parts for n in ([part] if isinstance(part, int) else _varints(part))]


class Profile:
    def __init__(self, path):
        root = _Message(gzip.decompress(path.read_bytes()))
        strings = [data.decode() for data in root.fields[6]]
        functions = {f[1]: (strings[f[2]], strings[f[4]]) for f in root.children(5)}
        locations = {
            location[1]: [Frame(*functions[line[1]], line[2]) for line in location.children(4)]
            for location in root.children(4)
        }
        self.types = [strings[kind[1]] for kind in root.children(1)]
        self.period, self.duration = root[12], root[10]
        self.samples = []
        for sample in root.children(2):
            frames = [frame for place in sample.repeated(1) for frame in locations[place]]
            labels = {strings[x[1]]: strings[x[2]] or x[3] for x in sample.children(3)}
            self.samples.append(
                Sample([f.name for f in frames], frames, sample.repeated(2), labels)
            )

    def matching(self, *functions, **labels):
        """The samples whose stack holds every one of `functions`, and that have `labels`."""
        return [
            sample
            for sample in self.samples
            if set(functions) <= set(sample.stack) and labels.items() <= sample.labels.items()
        ]

    def total(self, *functions, kind=None, **labels):
        column = self.types.index(kind) if kind else -1
        return sum(sample.values[column] for sample in self.matching(*functions, **labels))
