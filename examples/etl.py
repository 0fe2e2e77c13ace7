"""A Python job with phases: PYTHONPATH=python vigil run -- python3 examples/etl.py"""

from __future__ import annotations

import json
import random
import re
import sqlite3
import statistics
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import vigil


@dataclass
class Order:
    customer: str
    city: str
    price: float

    @classmethod
    def invent(cls) -> Order:
        return cls(f"No. {random.randrange(900)}", random.choice("ABCDE"), random.gauss(40, 9))


def extract(count: int) -> list[str]:
    return [json.dumps(asdict(Order.invent())) for _ in range(count)]


def parse_line(line: str) -> Order:
    order = Order(**json.loads(line))
    order.customer = re.sub(r"\D", "", order.customer)
    return order


def price_band(price: float) -> int:
    return round(statistics.fmean([price, 40]) / 5)


def summarize(orders: list[Order]) -> list[tuple[str, int, float]]:
    database = sqlite3.connect(":memory:")
    database.create_function("band", 1, price_band)
    database.execute("create table orders (customer, city, price)")
    rows = ((order.customer, order.city, order.price) for order in orders)
    database.executemany("insert into orders values (?, ?, ?)", rows)
    return list(database.execute("select city, band(price), sum(price) from orders group by 1, 2"))


def upload(lines: list[str]) -> None:
    zlib.compress("\n".join(lines).encode(), 9)
    time.sleep(0.2)


def main() -> None:
    with vigil.phase("extract"):
        lines = extract(60_000)
    with vigil.phase("parse"), ThreadPoolExecutor(2) as pool:
        halves = list(pool.map(parse_all, (lines[::2], lines[1::2])))
    with vigil.phase("summarize"):
        print(len(summarize(halves[0] + halves[1])), "groups")
    with vigil.phase("upload"):
        upload(lines)


def parse_all(lines: list[str]) -> list[Order]:
    return [parse_line(line) for line in lines]


if __name__ == "__main__":
    main()
