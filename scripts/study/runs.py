"""A finished run, read from its folder or from the five-number command's log."""

import csv
import json
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Each timed layer line of the log: "conv2    forward epoch# 0 batch# 3 device# 0: 1.5".
LOG_LINE = re.compile(
    r"(?:(\S+) +)?(forward|backward|update|reduce|total_batch) epoch# (\d+) batch# (\d+) device# \d+: (\S+)"
)


class Unfinished(ValueError):
    """The files are missing, or were cut short."""


@dataclass
class Run:
    name: str
    about: dict[str, Any]  # The `run` event of metrics.jsonl, or what a log tells of it.
    step_ms: list[float] = field(default_factory=list)
    loss: list[tuple[float, float]] = field(default_factory=list)  # (epochs done, training loss)
    accuracy: list[tuple[float, float]] = field(default_factory=list)  # (epochs done, test accuracy)
    # For each layer, its ms in each step of each device.
    layer_samples: dict[str, dict[tuple[str, ...], float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )

    @property
    def ms(self) -> float:
        """The median step, without the first unless it is the only one."""
        return statistics.median(self.step_ms[1:] or self.step_ms)

    @property
    def images_per_second(self) -> float:
        return 1000 * int(self.about["batch"]) / self.ms

    def layer_ms(self) -> dict[str, float]:
        """Likewise, with all of a layer's passes together."""
        medians = {}
        for layer, samples in self.layer_samples.items():
            steady = [ms for (epoch, batch, _), ms in samples.items() if (epoch, batch) != ("0", "0")]
            medians[layer] = statistics.median(steady or samples.values())
        return {layer: ms for layer, ms in medians.items() if ms > 0}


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

    totals = 0
    with (folder / "timers.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            ms = float(row["ms"])
            totals += row["pass"] == "total"
            if row["pass"] != "total":
                run.layer_samples[layer_of(row)][row["epoch"], row["batch"], row["device"]] += ms
    devices = expected = 0  # A run may be resumed on another number of them.
    for event in events:
        devices = len(event["devices"]) if "devices" in event else devices
        expected += devices if event["event"] == "step" else 0
    if totals != expected:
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
    run = Run(path.stem, {"batch": int(size[1]), "devices": [setting[1]], "backend": setting[2]})
    totals: dict[tuple[str, str], list[float]] = defaultdict(list)
    for found in filter(None, map(LOG_LINE.fullmatch, lines)):
        layer, kind, epoch, batch, ms = found.groups()
        if kind == "total_batch":
            totals[epoch, batch].append(float(ms))
        elif layer or kind == "reduce":
            device = str(len(totals[epoch, batch]))
            run.layer_samples[layer.removeprefix("max") if layer else "(reduce)"][epoch, batch, device] += float(ms)
    in_turn = "in turn" in setting[1]
    run.step_ms = [sum(times) if in_turn else max(times) for times in totals.values()]
    run.loss = list(enumerate(map(float, re.findall(r"(?m)^error = (\S+)$", text)), 1))
    run.accuracy = [(run.loss[-1][0], float(ratio[1]))]
    return run


def read_bench(path: Path) -> list[dict[str, Any]]:
    """The result for each back end."""
    try:
        first = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError) as error:
        raise Unfinished(f"{path} is missing or was cut short") from error
    return [first, *first.pop("others", [])]
