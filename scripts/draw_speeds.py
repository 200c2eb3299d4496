#!/usr/bin/env python3
"""Draws a file from performance.sh as an SVG of the same name, and prints it as a Markdown table."""

import argparse
import csv
from pathlib import Path

from environment import require_matplotlib, run_script

Row = dict[str, str]


def markdown(rows: list[Row]) -> str:
    def ms(text: str) -> str:
        return f"{float(text):,.0f}" if float(text) >= 100 else f"{float(text):.1f}"

    lines = [
        "| Work | Model | Batch | ms | Fastest peer | Its ms | Speed | Range |",
        "|---|---|---:|---:|---|---:|---:|---|",
    ]
    for row in rows:
        speed, least, most = (f"{float(row[key]):.2f}" for key in ("speed", "least_speed", "most_speed"))
        cells = [
            row["work"],
            f"`{row['model']}`",
            f"{int(row['batch']):,}",
            ms(row["ms"]),
            row["peer"],
            ms(row["peer_ms"]),
        ]
        lines.append(f"| {' | '.join(cells)} | **{speed}** | {least} to {most} |")
    return "\n".join(lines)


def draw(rows: list[Row], path: Path) -> None:
    from study import drawing

    steps = [row for row in rows if row["work"] == "training"]
    speeds, least, most = ([float(row[key]) for row in steps] for key in ("speed", "least_speed", "most_speed"))
    figure, (axes,) = drawing.new_figure(height=3.4)
    figure.set_figwidth(9)
    errors = [[a - b for a, b in zip(*pair, strict=True)] for pair in ((speeds, least), (most, speeds))]
    bars = axes.bar(range(len(steps)), speeds, yerr=errors, ecolor="#777777", capsize=2, **drawing.bar_style(1))
    axes.bar_label(bars, [f"{speed:.1f}" for speed in speeds], padding=2, fontsize=9)
    axes.axhline(1, color=drawing.COLOURS[3], linewidth=1)
    names = [f"{row['model'].partition('_patch')[0]}, {int(row['batch']):,}" for row in steps]
    axes.set_xticks(range(len(steps)), names, rotation=35, ha="right", fontsize=9)
    axes.grid(visible=False, axis="x")
    axes.margins(x=0.01, y=0.12)
    axes.set(ylabel="times as fast", xlabel="model and batch")
    machine = f"{rows[0]['hardware'].partition(',')[0]}, {rows[0]['threads']} threads"
    axes.set_title(f"A training step beside the fastest PyTorch ({machine})")
    path.write_text(drawing.as_svg(figure), "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    path = parser.parse_args().table
    require_matplotlib()
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    if not rows or "most_speed" not in rows[0]:
        raise RuntimeError(f"{path} is not a table that performance.sh wrote")
    draw(rows, path.with_suffix(".svg"))
    print(markdown(rows))
    return 0


if __name__ == "__main__":
    run_script(main)
