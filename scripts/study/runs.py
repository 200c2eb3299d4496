"""A finished run, read from its folder, from the five-number command's log, or from `bench --json`."""

import csv
import json
import math
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

WHOLE = "whole step"

# Each timed layer line of the log: "conv2    forward epoch# 0 batch# 3 device# 0: 1.5".
LOG_LINE = re.compile(
    r"(?:(\S+) +)?(forward|backward|update|reduce|total_batch) epoch# (\d+) batch# (\d+) device# \d+: (\S+)"
)


class Time(NamedTuple):
    ms: float  # The median,
    spread: float  # and half the distance between the quartiles.


def time_of(samples: list[float]) -> Time:
    quartiles = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else [0, 0]
    return Time(statistics.median(samples), (quartiles[-1] - quartiles[0]) / 2)


class Unfinished(ValueError):
    """The files are missing, or were cut short."""


@dataclass
class Run:
    name: str
    about: dict[str, Any]  # The `run` event of metrics.jsonl, or what a log tells of it.
    step_ms: list[float] = field(default_factory=list)
    loss: list[tuple[float, float]] = field(default_factory=list)  # (epochs done, training loss)
    accuracy: list[tuple[float, float]] = field(default_factory=list)  # (epochs done, test accuracy)
    # For each layer, its ms in each step, summed over the devices.
    layer_samples: dict[str, dict[tuple[str, ...], float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )
    devices_in_step: dict[tuple[str, ...], int] = field(default_factory=lambda: defaultdict(int))
    summary: dict[str, Time] = field(default_factory=dict)  # Of `bench`, in place of all those samples.

    @property
    def in_turn(self) -> bool:
        return bool(self.about.get("in_turn"))

    @property
    def setting(self) -> str:
        count, batch = len(self.about["devices"]), int(self.about["batch"])
        shares = (
            f"{count} shares of {-(-batch // count):,}, {'in turn' if self.in_turn else 'at once'}"
            if count > 1
            else "one share"
        )
        backend = self.about["backend"]
        others = {kernel["backend"] for kernel in self.about.get("kernels", [])} - {backend.partition(" ")[0]}
        rest = f"\nsome rows on {' and '.join(sorted(others))}" if others else ""
        return f"{backend} on {self.about['devices'][0]}\nbatch {batch:,} in {shares}{rest}"

    @property
    def ms(self) -> float:
        """The median step, without the first unless it is the only one."""
        return statistics.median(self.step_ms[1:] or self.step_ms)

    @property
    def images_per_second(self) -> float:
        return 1000 * int(self.about["batch"]) / self.ms

    def times(self) -> dict[str, Time]:
        """Of the whole step, and of each layer's passes together, without the first step. A layer's time is what it
        takes of the step: the sum over devices that work in turn, and the mean over those that work at once."""
        if self.summary:
            return self.summary
        times = {WHOLE: time_of(self.step_ms[1:] or self.step_ms)}
        for layer, samples in self.layer_samples.items():
            each = [ms / (1 if self.in_turn else self.devices_in_step[step]) for step, ms in samples.items()]
            times[layer] = time_of(each[1:] or each)
        return {layer: time for layer, time in times.items() if time.ms > 0}


def read_all(path: Path) -> list[Run]:
    """A file of `bench` has one for each back end."""
    if path.suffix.lower() == ".csv" and path.name != "timers.csv":
        raise Unfinished(f"{path} is a table; to draw what bench measures, save its --json")
    if path.suffix.lower() != ".json":
        return [read(path)]
    try:
        return [bench_run(path.stem, result) for result in read_bench(path)]
    except (KeyError, TypeError, AttributeError) as error:
        raise Unfinished(f"{path} is not what bench --json prints") from error


def bench_run(name: str, result: dict[str, Any]) -> Run:
    run = Run(name, result, summary={WHOLE: Time(result["ms_per_batch"], result["ms_spread"])})
    turns = len(result["devices"]) if run.in_turn else 1
    for kernel in result["kernels"]:
        ms, spread = run.summary.get(kernel["name"], (0, 0))
        run.summary[kernel["name"]] = Time(ms + turns * kernel["ms"], math.hypot(spread, turns * kernel["ms_spread"]))
    return run


def read(path: Path) -> Run:
    if path.name in ("metrics.jsonl", "timers.csv"):
        path = path.parent
    try:
        return read_folder(path) if path.is_dir() else read_log(path)
    except Unfinished:
        raise
    except FileNotFoundError as error:
        raise Unfinished(f"{error.filename} does not exist") from error
    except (ValueError, KeyError, TypeError, IndexError, csv.Error) as error:
        raise Unfinished(f"{path} is damaged or was cut short ({error})") from error


def read_folder(folder: Path) -> Run:
    events = [
        json.loads(line) for line in (folder / "metrics.jsonl").read_text("utf-8-sig").split("\n") if line.strip()
    ]
    if not events or events[-1]["event"] != "test":
        raise Unfinished(f"{folder} holds a run that did not finish")
    run = Run(folder.resolve().name, events[0])
    if run.about["format_version"] != 1:
        raise Unfinished(f"{folder} was written by a newer PragmaNet")
    steps = [event for event in events if event["event"] == "step"]
    run.step_ms = [step["ms"] for step in steps if step["images"] >= run.about["batch"] - 1]
    run.loss = [((step["step"] + 1) / run.about["batches"], step["loss"]) for step in steps]
    tests = {event["epoch"] + 1: event["test_accuracy"] for event in events if "test_accuracy" in event}
    if "accuracy" in events[-1]:
        tests[steps[-1]["epoch"] + 1] = events[-1]["accuracy"]
    run.accuracy = list(tests.items())

    work = 0.0
    with (folder / "timers.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            ms = float(row["ms"])
            run.devices_in_step[row["epoch"], row["batch"]] += row["pass"] == "total"
            work += ms if row["pass"] == "total" else 0
            if row["pass"] != "total":
                run.layer_samples[layer_of(row)][row["epoch"], row["batch"]] += ms
    # Where a run doesn't say so, its devices worked in turn if the steps took as long as all their work.
    run.about.setdefault("in_turn", len(run.about["devices"]) > 1 and sum(step["ms"] for step in steps) >= 0.99 * work)
    devices = expected = 0  # A run may be resumed on another number of them.
    for event in events:
        devices = len(event["devices"]) if "devices" in event else devices
        expected += devices if event["event"] == "step" else 0
    if sum(run.devices_in_step.values()) != expected:
        raise Unfinished(f"{folder}/timers.csv was cut short")
    return run


def layer_of(row: dict[str, str]) -> str:
    """Of a row of timers.csv. Work that belongs to no layer goes by its pass, in parentheses."""
    if row["pass"] in ("gather", "loss", "reduce") or (row["layer"], row["pass"]) == ("all", "update"):
        return f"({row['pass']})"
    return row["layer"].removeprefix("'")


def read_log(path: Path) -> Run:
    lines = [line.strip() for line in path.read_text("utf-8-sig", errors="replace").splitlines()]
    text = "\n".join(lines)
    starts = lines.count("- run_classifier -")
    if starts != 1:
        raise Unfinished(
            f"{path} holds {starts} runs"
            if starts
            else f"{path} is neither a run's folder nor a five-number log in UTF-8"
        )
    size, ratio = re.search(r"batch size: (\d+)", text), re.search(r"(?m)^ratio: (\S+)$", text)
    setting = re.search(r"(?m)^device: (.*), back end: (.*), precision: .*, data: ", text)
    if not (size and ratio and setting):
        raise Unfinished(f"{path} lacks the closing 'device:' line, so it was cut short or is not PragmaNet's")
    run = Run(
        path.stem,
        {"batch": int(size[1]), "devices": [setting[1]], "backend": setting[2], "in_turn": "in turn" in setting[1]},
    )
    totals: dict[tuple[str, str], list[float]] = defaultdict(list)
    for found in filter(None, map(LOG_LINE.fullmatch, lines)):
        layer, kind, epoch, batch, ms = found.groups()
        if kind == "total_batch":
            totals[epoch, batch].append(float(ms))
        elif layer or kind == "reduce":
            run.layer_samples[layer.removeprefix("max") if layer else "(reduce)"][epoch, batch] += float(ms)
    run.devices_in_step = {step: len(times) for step, times in totals.items()}
    run.about["devices"] *= max(run.devices_in_step.values())
    run.step_ms = [sum(times) if run.in_turn else max(times) for times in totals.values()]
    run.loss = list(enumerate(map(float, re.findall(r"(?m)^error = (\S+)$", text)), 1))
    run.accuracy = [(run.loss[-1][0], float(ratio[1]))]
    return run


def read_bench(path: Path) -> list[dict[str, Any]]:
    """The result for each back end."""
    try:
        first = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Unfinished(f"{path} is missing or was cut short") from error
    return [first, *first.pop("others", [])]
