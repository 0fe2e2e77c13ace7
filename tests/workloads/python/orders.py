"""Ordinary Python for the benchmark: objects, JSON, regular expressions, sorting and zlib."""

import json
import re
import zlib
from dataclasses import asdict, dataclass


@dataclass
class Order:
    number: int
    customer: str
    prices: list


def make(count):
    return [
        Order(n, f"customer {n * 7919 % 1000}", [n * k % 97 for k in range(8)])
        for n in range(count)
    ]


def report(text):
    totals = {}
    for order in json.loads(text):
        key = re.search(r"\d+", order["customer"])[0]
        totals[key] = totals.get(key, 0) + sum(order["prices"])
    return sorted(totals.items(), key=lambda item: -item[1])


def under(depth):
    """Real programs do their work some way down."""
    if depth:
        return under(depth - 1)
    text = json.dumps([asdict(order) for order in make(5000)])
    return report(zlib.decompress(zlib.compress(text.encode())))


for _ in range(30):
    under(20)
