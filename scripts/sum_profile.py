"""Sums a profile by layer, beside our own timers, for profile.sh: sum_profile.py TOOL TRACE [THE TOOL'S OUTPUT...]"""

import bisect
import csv
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from environment import run_script

Event = dict[str, Any]
Column = dict[str, str]  # A cell for each span's name.
NANOSECONDS = {"ns": 1, "nsecond": 1, "us": 1e3, "usecond": 1e3, "ms": 1e6, "msecond": 1e6, "s": 1e9, "second": 1e9}


def as_column(ms: dict[str, float]) -> Column:
    return {name: f"{value:.3f}" for name, value in ms.items()}


def csv_rows(path: Path, key: str) -> list[dict[str, str]]:
    """The table whose heading has `key`, among whatever else the tool printed. Empty if there is none."""
    lines = path.read_text("utf-8", errors="replace").splitlines()
    heading = next((place for place, line in enumerate(lines) if key in next(csv.reader([line]), [])), len(lines))
    return [row for row in csv.DictReader(lines[heading:]) if None not in row.values()]


def nsys_columns(ranges: Path, kernels: Path) -> dict[str, Column]:
    columns = {}
    for title, path, key in (("nsys ms", ranges, "Range"), ("GPU ms", kernels, "NVTX Range")):
        ms: dict[str, float] = defaultdict(float)
        for row in csv_rows(path, key):
            ms[row[key].removeprefix(":")] += float(row["Total Time (ns)"]) / 1e6  # The colon ends an empty domain.
        if ms:
            columns[title] = as_column(ms)
    return columns


def ncu_columns(table: Path, names: list[str]) -> dict[str, Column]:
    """A kernel has been renamed after the range round it. The first row holds the units."""
    metric = "gpu__time_duration.sum"
    rows = csv_rows(table, metric)
    ms: dict[str, float] = defaultdict(float)
    for row in rows[1:]:
        name = max((name for name in names if name in row["Kernel Name"]), key=len, default="")
        ms[name] += float(row[metric].replace(",", "")) * NANOSECONDS[rows[0][metric]] / 1e6
    return {"GPU ms": as_column(ms)} if ms else {}


def function_name(symbol: str) -> str:
    """Without namespaces, template arguments and parameters."""
    if region := re.match(r"__omp_offloading_\w+?__ZN?\w*?\d+([a-z_]+)[IE]", symbol):
        return region[1]
    symbol = symbol.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", symbol)) != symbol:
        symbol = shorter
    return re.sub(r"pragmanet::(\w+::)?", "", symbol).removeprefix("void ")[:50]


def perf_columns(samples: Path, kernels: list[Event], origin_ns: int) -> dict[str, Column]:
    """A sample belongs to the kernel that started last, if that is still running: perf and the trace share a clock."""
    kernels = sorted(kernels, key=lambda event: event["ts"])
    starts = [event["ts"] for event in kernels]
    functions: dict[str, Counter[str]] = defaultdict(Counter)
    for seconds, symbol in re.findall(
        r"(?m)^ *(\d+\.\d+): +[0-9a-f]+ (.*)$", samples.read_text("utf-8", errors="replace")
    ):
        time = (int(seconds.replace(".", "")) - origin_ns) / 1000
        place = bisect.bisect(starts, time) - 1
        if place >= 0 and time <= starts[place] + kernels[place]["dur"]:
            functions[kernels[place]["name"]][symbol] += 1
    total = sum(own.total() for own in functions.values())
    if total == 0:
        return {}
    return {
        "samples": {name: str(own.total()) for name, own in functions.items()},
        "of all": {name: f"{own.total() / total:.1%}" for name, own in functions.items()},
        "hottest function": {
            name: f"{count / own.total():4.0%} {function_name(symbol)}"
            for name, own in functions.items()
            for symbol, count in own.most_common(1)
        },
    }


def print_table(names: list[str], columns: dict[str, Column]) -> None:
    rows = [
        ["layer and pass", *columns],
        *([name, *(column.get(name, "") for column in columns.values())] for name in names),
    ]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, widths, rows[0], strict=True)
        line = (
            cell.ljust(width) if title in ("layer and pass", "hottest function") else cell.rjust(width)
            for cell, width, title in cells
        )
        print("  ".join(line).rstrip())


def main() -> int:
    tool, trace_path, *outputs = sys.argv[1], *map(Path, sys.argv[2:])
    trace = json.loads(trace_path.read_text("utf-8"))
    kernels = [event for event in trace["traceEvents"] if event.get("cat") == "kernel"]
    if not kernels:
        raise RuntimeError("the trace has no layers to sum; leave out --timers off")
    ms: dict[str, float] = defaultdict(float)
    for event in kernels:
        ms[event["name"]] += event["dur"] / 1000
    ours = {"our ms": as_column(ms), "share": {name: f"{value / sum(ms.values()):.1%}" for name, value in ms.items()}}
    theirs = {}
    if tool == "nsys":
        theirs = nsys_columns(*outputs)
    elif tool == "ncu":
        theirs, ours = ncu_columns(outputs[0], list(ms)), {}  # It replays kernels, which our timers would count.
    elif tool == "perf":
        theirs = perf_columns(outputs[0], kernels, trace["otherData"]["origin_ns"])
    if outputs and not theirs:
        raise RuntimeError(f"{tool} recorded nothing during the layers; see {outputs[0]}")
    steps = sorted({event["args"]["step"] for event in trace["traceEvents"] if event.get("cat") == "step"})
    print(f"\nsums over steps {steps[0]} to {steps[-1]} and all devices")
    print_table(list(ms), ours | theirs)
    return 0


if __name__ == "__main__":
    run_script(main)
