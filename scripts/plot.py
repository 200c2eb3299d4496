#!/usr/bin/env python3
"""Draws finished runs side by side, and writes the numbers that it drew to a CSV file beside the figure."""

import argparse
import math
import textwrap
from pathlib import Path
from typing import Any

from environment import require_matplotlib, run_script
from study import runs, tables
from study.runs import WHOLE, Run, Time

PANELS = {"loss": "Training loss", "accuracy": "Test accuracy", "step": "The whole step", "layers": "Time by layer"}
MOST_LAYERS = 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, a five-number log, or a .json from bench")
    add("--out", type=Path, default=Path("plot.png"), help="a .png, .svg or .pdf (default: plot.png)")
    add("--panels", nargs="+", choices=list(PANELS), help="(default: all that the runs have)")
    options = parser.parse_args()
    if options.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error("--out must end in .png, .svg or .pdf")
    return options


def named_runs(paths: list[Path]) -> dict[str, Run]:
    found = [(path, run, len(own) > 1) for path in paths for own in [runs.read_all(path)] for run in own]
    alike = len({run.name for _, run, _ in found}) < len(set(paths))
    return {
        (str(path) if alike else run.name) + f": {run.about['backend'].split()[0]}" * several: run
        for path, run, several in found
    }


def slowest_layers(times: dict[str, dict[str, Time]]) -> dict[str, dict[str, Time]]:
    """Of a deep network, the others share one bar."""
    layers = list(dict.fromkeys(layer for own in times.values() for layer in own if layer != WHOLE))
    kept = sorted(layers, key=lambda layer: -max(own.get(layer, [0])[0] for own in times.values()))[:MOST_LAYERS]
    shown = {name: {layer: time for layer, time in own.items() if layer in kept} for name, own in times.items()}
    for name, own in times.items():
        if rest := [time for layer, time in own.items() if layer not in (*kept, WHOLE)]:
            shown[name]["(all others)"] = Time(sum(it.ms for it in rest), math.hypot(*(it.spread for it in rest)))
    return shown


def panels_of(named: dict[str, Run]) -> dict[str, dict[str, Any]]:
    """For each panel and run: points, or else the time of each bar."""
    times = {name: run.times() for name, run in named.items()}
    panels: dict[str, dict[str, Any]] = {
        "loss": {name: run.loss for name, run in named.items()},
        "accuracy": {name: [(x, 100 * y) for x, y in run.accuracy] for name, run in named.items()},
        "step": {name: {WHOLE: own[WHOLE]} for name, own in times.items()},
        "layers": slowest_layers(times),
    }
    return {panel: {name: own for name, own in series.items() if own} for panel, series in panels.items()}


def rows_of(panels: dict[str, dict[str, Any]], named: dict[str, Run]) -> tables.Rows:
    return [
        {"panel": panel, "run": name, "setting": named[name].setting.replace("\n", ", ")}
        | dict(zip(("x", "value", "spread"), row, strict=True))
        for panel, series in panels.items()
        for name, own in series.items()
        for row in ([(x, *time) for x, time in own.items()] if isinstance(own, dict) else [(*it, "") for it in own])
    ]


def draw(panels: dict[str, dict[str, Any]], named: dict[str, Run], out: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    from study import drawing

    def height(panel: str) -> float:
        bars = {x for own in panels[panel].values() for x in own}
        return 2.8 if panel in ("loss", "accuracy") else 0.7 + 0.2 * max(len(panels[panel]), 1.3) * len(bars)

    styles, heights = list(named), [*map(height, panels), 0.65 * len(named)]
    figure = Figure(figsize=(9, sum(heights) + 0.6 * len(panels)), layout="constrained")
    *all_axes, below = figure.subplots(len(heights), height_ratios=heights)
    for axes, (panel, series) in zip(all_axes, panels.items(), strict=True):
        axes.set_title(PANELS[panel])
        if panel in ("loss", "accuracy"):
            drawing.legend(axes, drawing.lines(axes, series, styles))
            axes.set(xlabel="epochs", ylabel="loss" if panel == "loss" else "% correct")
            continue
        ms, spreads = ({name: {x: it[i] for x, it in own.items()} for name, own in series.items()} for i in (0, 1))
        drawing.layer_bars(axes, ms, styles, spreads)
        axes.set_xlabel(f"{axes.get_xlabel()}: the median, and half the distance between the quartiles")
    labels = [
        "\n".join(textwrap.fill(line, 100) for line in [name, *run.setting.split("\n")]) for name, run in named.items()
    ]
    below.axis("off")
    key = below.legend(
        [Patch(**drawing.bar_style(i)) for i in range(len(named))], ["run"] * len(named), loc="upper left", fontsize=8
    )
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(label)
    figure.savefig(out, dpi=130)


def main() -> int:
    options = parse_arguments()
    if not options.out.parent.is_dir():
        raise RuntimeError(f"the folder {options.out.parent} does not exist")
    named = named_runs(options.runs)
    panels = {panel: series for panel, series in panels_of(named).items() if series}
    if absent := set(options.panels or []) - panels.keys():
        raise RuntimeError(f"none of these runs has what the panel '{min(absent)}' shows")
    panels = {panel: panels[panel] for panel in options.panels or panels}
    require_matplotlib()
    draw(panels, named, options.out)
    numbers = Path(f"{options.out}.csv")
    numbers.write_text(tables.as_csv(rows_of(panels, named)), "utf-8")
    print(f"wrote {options.out} and {numbers}")
    return 0


if __name__ == "__main__":
    run_script(main)
