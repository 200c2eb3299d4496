"""The study's figures, each from the rows of one table."""

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from study import drawing
from study.drawing import legend, lines, new_figure, number, plain_log_labels
from study.tables import Rows

STYLES = ["CPU loops", "CPU tuned", "GPU loops", "GPU tuned", "GPU cudnn", "CPU tuned, a rank a socket"]


def styles_for(rows: Rows) -> list[str]:
    """A variant's style follows those of our own back ends."""
    return list(dict.fromkeys([*STYLES, *(row["series"] for row in rows)]))


def grouped(rows: Rows, key: str = "series") -> dict[Any, Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def by_device(kernels: Rows) -> dict[str, Rows]:
    return grouped([{**row, "device": row["series"].split()[0]} for row in kernels], "device")


def layers(kernels: Rows) -> Figure:
    devices = by_device(kernels)
    bars = max(len(grouped(rows)) * len(grouped(rows, "name")) for rows in devices.values())
    figure, panels = new_figure(rows=len(devices), height=1.2 + 0.2 * max(bars, 14))
    for axes, (device, rows) in zip(panels, devices.items(), strict=True):
        times = {
            series: {name: sum(row["ms"] for row in passes) for name, passes in grouped(own, "name").items()}
            for series, own in grouped(rows).items()
        }
        legend(axes, drawing.layer_bars(axes, times, styles_for(kernels)))
        axes.set_title(f"Time by layer on the {device}, batch {rows[0]['batch']:,}")
    return figure


def throughput(grid: Rows) -> Figure:
    fewest = min(row["devices"] for row in grid)
    series = grouped([row for row in grid if row["devices"] == fewest])
    figure, (axes,) = new_figure()
    points = {name: [(row["batch"], row["images_per_second"]) for row in rows] for name, rows in series.items()}
    legend(axes, lines(axes, points, styles_for(grid)))
    axes.set(xscale="log", yscale="log", xlabel="images in a batch", ylabel="images a second")
    axes.set_title(f"Throughput by batch size, on {fewest} device{'s' * (fewest > 1)}")
    axes.margins(0.1)
    plain_log_labels(axes.xaxis)
    plain_log_labels(axes.yaxis)
    return figure


def scaling(grid: Rows) -> Figure:
    batches = min(row["paper_batches"] for row in grid)
    series = grouped([row for row in grid if row["paper_batches"] == batches])
    devices = sorted({row["devices"] for row in grid})
    points = {}
    for name, rows in series.items():
        first = min(rows, key=lambda row: row["devices"])
        points[name] = [(row["devices"], row["images_per_second"] / first["images_per_second"]) for row in rows]
    figure, (axes,) = new_figure()
    entries = {
        f"{name}, batch {series[name][0]['batch']:,}" + ("\n(the same cores)" if name.startswith("CPU") else ""): line
        for name, line in lines(axes, points, styles_for(grid)).items()
    }
    if any(name.startswith("GPU") for name in series):
        (entries["ideal"],) = axes.plot(
            devices, [count / devices[0] for count in devices], color="black", linewidth=0.6
        )
    legend(axes, entries)
    axes.set(
        xticks=devices,
        xlabel="devices",
        ylabel=f"speed over {devices[0]} device{'s' * (devices[0] > 1)}",
        title="Scaling by device",
    )
    axes.set_ylim(0, max(1.5, 1.05 * axes.get_ylim()[1]))
    return figure


def roofline(kernels: Rows) -> Figure:
    """A point is a layer's three passes together. Its shape tells the layer, and its shade the back end."""
    devices = by_device([row for row in kernels if row["gflops"] > 0])
    figure, panels = new_figure(rows=len(devices), height=4.6)
    for axes, (device, rows) in zip(panels, devices.items(), strict=True):
        shapes = {
            name: drawing.MARKERS[place % len(drawing.MARKERS)] for place, name in enumerate(grouped(rows, "name"))
        }
        skipping = {row["name"] for row in rows if row["shortcut"]}
        entries: dict[str, Any] = {}
        for series, own in grouped(rows).items():
            colour = drawing.line_style(styles_for(kernels).index(series))["color"]
            entries[series] = Patch(facecolor=colour, edgecolor="black", linewidth=0.5)
            for name, passes in grouped(own, "name").items():
                flops, moved = (sum(row[rate] * row["ms"] for row in passes) for rate in ("gflops", "gbs"))
                x, y = flops / moved, flops / sum(row["ms"] for row in passes)
                axes.plot(x, y, shapes[name], color=colour, markeredgecolor="black", markeredgewidth=0.6, zorder=3)
                if any(row["shortcut"] for row in passes):
                    axes.annotate("*", (x, y), xytext=(5, 0), textcoords="offset points")
        entries |= {
            name: Line2D([], [], linestyle="", marker=shape, color="white", markeredgecolor="black")
            for name, shape in shapes.items()
        }
        if skipping:
            entries["* skips arithmetic\nthat is counted"] = Line2D([], [], linestyle="")
        peak, bandwidth = rows[0]["peak_gflops"], rows[0]["memory_gbs"]
        ridge = peak / bandwidth
        ends = [min(ridge / 8, 1), ridge, max(8 * ridge, 1.3 * axes.get_xlim()[1])]
        (entries[f"ceiling: {number(bandwidth)} GB/s,\n{number(peak)} GFLOP/s"],) = axes.plot(
            ends, [min(peak, x * bandwidth) for x in ends], color="black", linewidth=1
        )
        axes.set(xscale="log", yscale="log", xlabel="operations for each byte that must move", ylabel="GFLOP/s")
        axes.set_title(f"Roofline of the {device}, batch {rows[0]['batch']:,}")
        axes.autoscale()
        plain_log_labels(axes.xaxis)
        plain_log_labels(axes.yaxis)
        legend(axes, entries)
    return figure


def curves(epochs: Rows) -> Figure:
    """All back ends learn alike, so a line is a batch size, from the last series that has it."""
    chosen = {}
    for batch, rows in sorted(grouped(epochs, "batch").items()):
        series, own = list(grouped(rows).items())[-1]
        chosen[f"batch {batch:,}\n({series})"] = own
    styles = ["", *chosen]
    figure, (left, right) = new_figure(columns=2, height=3.6)
    lines(left, {name: [(row["epoch"], row["loss"]) for row in rows] for name, rows in chosen.items()}, styles)
    accuracy = {name: [(row["epoch"], 100 * row["test_accuracy"]) for row in rows] for name, rows in chosen.items()}
    legend(right, lines(right, accuracy, styles))
    left.set(xlabel="epochs", ylabel="mean cross-entropy", title="Training loss")
    right.set(xlabel="epochs", ylabel="% correct", title="Test accuracy")
    for axes in (left, right):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def byte_size(count: float) -> str:
    units = ["B", "kB", "MB", "GB"]
    power = min((len(str(round(count))) - 1) // 3, len(units) - 1)
    return f"{number(count / 1000**power)} {units[power]}"


def ladder(rungs: Rows) -> Figure:
    devices = grouped(rungs, "device")
    figure, panels = new_figure(rows=len(devices), height=3.3)
    for axes, (device, rows) in zip(panels, devices.items(), strict=True):
        for place, row in enumerate(rows):
            speed, least, most = (1000 * row["batch"] / row[key] for key in ("ms_per_batch", "ms_max", "ms_min"))
            style = drawing.bar_style(1 if row["rung"].startswith("+") else 0)
            axes.barh(
                place,
                speed,
                0.62,
                xerr=[[speed - least], [most - speed]],
                error_kw={"ecolor": "#777777", "capsize": 3},
                **style,
            )
            label = f"{number(row['ms_per_batch'])} ms, {rows[0]['ms_per_batch'] / row['ms_per_batch']:.1f}x"
            axes.annotate(label, (most, place), xytext=(6, 0), textcoords="offset points", va="center")
        axes.set_xlim(0, 1.36 * axes.get_xlim()[1])
        axes.set_yticks(range(len(rows)), [row["rung"].replace(", ", ",\n") for row in rows])
        axes.invert_yaxis()
        axes.grid(visible=False, axis="y")
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(range(len(rows)), [byte_size(row["bytes_moved"]) for row in rows])
        beside.set_ylabel("copied in a step")
        axes.set(
            xlabel="images a second", title=f"What each optimisation buys on the {device}, batch {rows[0]['batch']:,}"
        )
    return figure
