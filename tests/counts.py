"""Reading what the GPU simulator has counted."""

import re
from collections import Counter
from typing import NamedTuple


class Row(NamedTuple):
    launches: str
    instructions: str
    per_mma: str
    distinct_bytes: str
    sector_bytes: str
    sector_use: str
    shared_cycles: str
    kernel: str


def kernel_rows(done):
    return [Row(*line.split(maxsplit=7)) for line in re.findall(r"(?m)^gpusim: +(\d.*)$", done.stderr)]


def totals(done):
    rows = kernel_rows(done)
    found = Counter(launches=sum(int(row.launches) for row in rows), bytes=sum(int(row.distinct_bytes) for row in rows))
    for name, calls, size in re.findall(r"(?m)^gpusim: ([a-z ]+): (\d+)(?:, (\d+) bytes)?$", done.stderr):
        found[name], found[f"bytes of {name}"] = int(calls), int(size or 0)
    return found
