#!/usr/bin/env python3
"""Draws the loss, the test accuracy and the time of each layer, for any finished runs."""

import argparse
from pathlib import Path

from environment import require_matplotlib, run_script
from study import runs

MOST_LAYERS = 30


def slowest_layers(times: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """Of a deep network, the others share one bar."""
    layers = list(dict.fromkeys(layer for own in times.values() for layer in own))
    kept = sorted(layers, key=lambda layer: -max(own.get(layer, 0) for own in times.values()))[:MOST_LAYERS]
    shown = {}
    for name, own in times.items():
        shown[name] = {layer: ms for layer, ms in own.items() if layer in kept}
        if rest := [ms for layer, ms in own.items() if layer not in kept]:
            shown[name]["(all others)"] = sum(rest)
    return shown


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, or a five-number log")
    parser.add_argument("--out", type=Path, default=Path("plot.png"), help="a .png, .svg or .pdf (default: plot.png)")
    options = parser.parse_args()
    if options.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error("--out must end in .png, .svg or .pdf")
    if not options.out.parent.is_dir():
        raise RuntimeError(f"the folder {options.out.parent} does not exist")
    read = [runs.read(path) for path in options.runs]
    alike = len({run.name for run in read}) < len(read)
    named = {str(path) if alike else run.name: run for path, run in zip(options.runs, read, strict=True)}

    require_matplotlib()
    from matplotlib.figure import Figure

    from study import drawing

    styles = list(named)
    times = slowest_layers({name: run.layer_ms() for name, run in named.items() if run.layer_ms()})
    bars_height = 0.8 + 0.2 * max(len(times), 1.3) * len({layer for own in times.values() for layer in own})
    figure = Figure(figsize=(11, 3.6 + bars_height), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[3.6, bars_height])
    above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    loss, accuracy = above.subplots(1, 2)
    drawn = drawing.lines(loss, {name: run.loss for name, run in named.items()}, styles)
    percent = {name: [(x, 100 * y) for x, y in run.accuracy] for name, run in named.items() if run.accuracy}
    drawing.lines(accuracy, percent, styles)
    drawing.legend(accuracy, drawn)
    loss.set(xlabel="epochs", ylabel="loss", title="Training loss")
    accuracy.set(xlabel="epochs", ylabel="% correct", title="Test accuracy", xlim=loss.get_xlim())
    if times:
        layers = below.subplots()
        bars = drawing.layer_bars(layers, times, styles)
        drawing.legend(layers, {f"{name}, batch {named[name].about['batch']}": bar for name, bar in bars.items()})
        layers.set_title("Time by layer, for one device's share")
    figure.savefig(options.out, dpi=130)
    print(f"wrote {options.out}")
    return 0


if __name__ == "__main__":
    run_script(main)
