"""The look of all figures. Series differ in shade, marker, dash and hatch, so that grey print keeps them apart."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

COLOURS = ["#f0b429", "#14395e", "#7fc4e8", "#c2431f", "#8a8a8a", "#1d7a55", "#e3b8d4"]
MARKERS = "osD^vP*X"
DASHES = ["--", "-", "-.", ":"]
HATCHES = ["///", "", "...", "xxx", "\\\\\\", "++"]

Times = Mapping[str, Mapping[str, float]]
Points = Sequence[tuple[float, float]]

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # A $ in a name is no formula.
        "svg.fonttype": "none",
        "svg.hashsalt": "pragmanet",
        "font.size": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlesize": 11,
        "grid.color": "#e4e4e4",
        "legend.frameon": False,
    }
)


def new_figure(columns: int = 1, rows: int = 1, height: float = 4) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8 if columns == 1 else 5.5 * columns, height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def line_style(place: int) -> dict[str, Any]:
    return {
        "color": COLOURS[place % len(COLOURS)],
        "linestyle": DASHES[place % len(DASHES)],
        "marker": MARKERS[place % len(MARKERS)],
        "markeredgecolor": "black",
        "markeredgewidth": 0.6,
    }


def bar_style(place: int) -> dict[str, Any]:
    return {
        "facecolor": COLOURS[place % len(COLOURS)],
        "hatch": HATCHES[place % len(HATCHES)],
        "edgecolor": "black",
        "linewidth": 0.5,
    }


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plain_log_labels(axis: Axis) -> None:
    """Ordinary numbers, in place of powers of ten, on an axis that is logarithmic and has its data."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(
        ticker.LogLocator(subs=(1,) if high / low > 300 else (1, 2, 5) if high / low > 6 else tuple(range(1, 10)))
    )
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter(ticker.NullFormatter())


def legend(axes: Axes, entries: Mapping[str, Artist | Any]) -> None:
    """Beside the data, never on it. Names are set afterwards, since matplotlib drops those that start with _."""
    box = axes.legend(
        list(entries.values()), ["name"] * len(entries), loc="upper left", bbox_to_anchor=(1, 1), handlelength=3
    )
    for text, name in zip(box.get_texts(), entries, strict=True):
        text.set_text(name)


def lines(axes: Axes, series: Mapping[str, Points], styles: Sequence[str]) -> dict[str, Artist]:
    """`styles` lists every series of the report, so that each looks the same wherever it appears."""
    drawn: dict[str, Artist] = {}
    for name, points in series.items():
        x, y = zip(*sorted(points), strict=True)
        (drawn[name],) = axes.plot(x, y, markevery=max(1, len(x) // 12), **line_style(styles.index(name)))
    return drawn


def layer_bars(axes: Axes, series: Times, styles: Sequence[str], spreads: Times | None = None) -> dict[str, Any]:
    """Milliseconds by layer. The scale is logarithmic only where the series lie far apart."""
    layers = list(dict.fromkeys(layer for times in series.values() for layer in times))
    thickness = 0.84 / len(series)
    drawn = {}
    for place, (name, times) in enumerate(series.items()):
        y = [layers.index(layer) - 0.42 + (place + 0.5) * thickness for layer in times]
        errors = [min(spreads[name][layer], ms) for layer, ms in times.items()] if spreads else None
        drawn[name] = axes.barh(
            y, list(times.values()), thickness, xerr=errors, ecolor="#555555", **bar_style(styles.index(name))
        )
        axes.bar_label(drawn[name], list(map(number, times.values())), padding=3, fontsize=8)
    totals = [sum(times.values()) for times in series.values()]
    logarithmic = max(totals) > 5 * min(totals)
    axes.set_xscale("log" if logarithmic else "linear")
    axes.margins(x=0.1)
    if logarithmic:
        plain_log_labels(axes.xaxis)
    axes.set_yticks(range(len(layers)), [name if len(name) <= 32 else f"{name[:15]}…{name[-16:]}" for name in layers])
    axes.set_ylim(len(layers) - 0.5, -0.5)
    axes.set_xlabel("ms per batch, all passes" + (" (logarithmic)" if logarithmic else ""))
    axes.grid(visible=False, axis="y")
    return drawn


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
