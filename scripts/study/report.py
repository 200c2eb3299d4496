"""One page that holds the study's figures, and the files that go with it."""

import base64
import html
from collections.abc import Callable, Iterable
from typing import Any

from matplotlib.figure import Figure

from study import drawing, figures, tables
from study.execution import Results

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #111 }
img { max-width: 100% } figure { margin: 2.5em 0 } figcaption { color: #444 }
table { border-collapse: collapse } tr { border-bottom: 1px solid #ddd }
th, td { padding: .15em .8em; text-align: left; vertical-align: top }
"""

# (figure, the table that it is drawn from, caption)
FIGURES: list[tuple[Callable[[tables.Rows], Figure], str, str]] = [
    (
        figures.ladder,
        "ladder",
        "Whole steps with the timers off: the median and range of rounds taken in turn. "
        "On a CPU the copies are real, but cross no bus.",
    ),
    (figures.layers, "kernels", "Medians, with fusion off. Names in parentheses are work that belongs to no layer."),
    (figures.roofline, "kernels", "Bytes count each tensor once a pass. The ceilings were measured in the same run."),
    (figures.throughput, "grid", "The median step of the five-number command, without its first."),
    (figures.scaling, "grid", "On a CPU, devices are replicas that share the cores out, so the ideal is flat."),
    (figures.curves, "curves", "At the paper's constant rate of 1e-4, which is meant for timing and not for accuracy."),
]

QUICK = """This is the quick form. On a CPU each run is four steps of the paper's batch size, or of a hundredth of it
for loops; on a GPU it is one epoch. The curves are of a twentieth of the images."""
FULL = "This is the full form: all the images for 100 epochs."


def html_table(rows: Iterable[Iterable[object]], heading: Iterable[object] = ()) -> str:
    def row_of(cells: Iterable[object], tag: str) -> str:
        texts = (drawing.number(cell) if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>\n"

    return (
        "<table>\n"
        + (row_of(heading, "th") if heading else "")
        + "".join(row_of(row, "td") for row in rows)
        + "</table>"
    )


def settings(results: Results) -> list[dict[str, Any]]:
    """What each program's figures were measured on."""
    keys = [
        "model",
        "commit",
        "compiler",
        "flags",
        "hardware",
        "threads",
        "environment",
        "precision",
        "data",
        "classes",
    ]
    found: dict[str, dict[str, Any]] = {}
    for job, about in [*results.benches, *((job, run.about) for job, run in results.runs)]:
        row = {"program": job.program.name, "device": about["devices"][0]} | {key: about.get(key, "") for key in keys}
        row["environment"] = " ".join(f"{name}={value}" for name, value in row["environment"].items()) or "none set"
        row["classes"] = ", ".join(row["classes"])
        found[job.program.name] = row
    return list(found.values())


def files(results: Results, quick: bool) -> dict[str, str]:
    """The content of each file, by name."""
    data = {
        table.__name__: table(results)
        for table in (tables.grid, tables.kernels, tables.ladder, tables.curves, settings)
    }
    written = {f"{name}.csv": tables.as_csv(rows) for name, rows in data.items() if rows}
    parts = ["<h1>PragmaNet: the PMAM'23 study</h1>", f"<p>{QUICK if quick else FULL}</p>"]
    parts += [html_table(row.items()) for row in data["settings"]]
    if results.absent:
        parts += ["<h2>Not run</h2>", "<ul>", *(f"<li>{html.escape(line)}</li>" for line in results.absent), "</ul>"]
    for draw, table, caption in FIGURES:
        if not data[table]:
            continue
        svg = written[f"{draw.__name__}.svg"] = drawing.as_svg(draw(data[table]))
        image = f'<img alt="{draw.__name__}" src="data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}">'
        parts.append(f"<figure>{image}<figcaption>{html.escape(caption)} Data: {table}.csv.</figcaption></figure>")
    if data["grid"]:
        parts += ["<h2>The grid</h2>", html_table((row.values() for row in data["grid"]), data["grid"][0])]
    head = '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>PragmaNet study</title>'
    return written | {"report.html": "\n".join([head, f"<style>{STYLE}</style>", *parts, "</html>\n"])}


def possible_names() -> list[str]:
    return [name for draw, table, _ in FIGURES for name in (f"{draw.__name__}.svg", f"{table}.csv")]
