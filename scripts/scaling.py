"""Times a step on more and more ranks, with the batch fixed (strong) and with each rank's share fixed (weak)."""

import argparse
import csv
import json
import os
import shlex
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from environment import count, default_program, require_matplotlib, run_script

Speeds = dict[str, dict[int, float]]  # Samples a second, by kind of scaling and ranks.


def parse_arguments() -> argparse.Namespace:
    built = default_program()
    parser = argparse.ArgumentParser(
        "scaling.sh", description=__doc__, epilog="Other options go to bench.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--model", default="pmam23", help="(default: %(default)s)")
    add("--ranks", type=count, nargs="+", default=[1, 2], help="(default: 1 2)")
    add("--batch", type=count, default=1000, help="of one rank alone (default: %(default)s)")
    add("--threads", type=count, default=1, help="for each rank (default: %(default)s)")
    add("--launcher", default="mpirun --bind-to none -np {ranks}", help="(default: %(default)s)")
    add("--program", default=str(built), help=f"(default: {built.name})")
    add("--independent", action="store_true", help="also time as many unconnected runs, side by side on this host")
    add("--rounds", type=count, default=3, help="turns that each point gets; the median counts (default: %(default)s)")
    add("--out", type=Path, default=Path("scaling"), help="for scaling.csv and scaling.svg (default: %(default)s)")
    arguments, others = parser.parse_known_args()
    arguments.others = others
    return arguments


def samples_per_second(arguments: argparse.Namespace, kind: str, ranks: int) -> float:
    batch = arguments.batch * (ranks if kind == "weak" else 1)
    command = [arguments.program, "bench", arguments.model, f"--batch={batch}", "--timers=off", "--json"]
    command += arguments.others
    launched = [*shlex.split(arguments.launcher.replace("{ranks}", str(ranks))), *command]
    environment = {**os.environ, "OMP_NUM_THREADS": str(arguments.threads)}
    runs = [
        subprocess.Popen(words, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        for words in ([command] * ranks if kind == "independent" else [launched])
    ]
    total = 0.0
    for run, (output, errors) in [(run, run.communicate()) for run in runs]:
        if run.returncode != 0:
            own = [line.removeprefix("error: ") for line in errors.splitlines() if line.startswith("error: ")]
            raise RuntimeError(f"{kind} scaling on {ranks} ranks: {own[0] if own else ' '.join(errors.split())}")
        result = json.loads(output)
        if kind != "independent" and result["ranks"] != ranks:
            raise RuntimeError(f"the launcher started {result['ranks']} ranks, not {ranks}; put {{ranks}} in it")
        total += 1000 * result["batch"] / result["ms_per_batch"]
    return total


def measure(arguments: argparse.Namespace) -> Speeds:
    """The points take turns, so that they meet the same disturbances."""
    found: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.rounds):
        for ranks in sorted(set(arguments.ranks)):
            for kind in ["strong", "weak", *["independent"] * arguments.independent]:
                found[kind][ranks].append(samples_per_second(arguments, kind, ranks))
    return {
        kind: {ranks: statistics.median(tries) for ranks, tries in points.items()} for kind, points in found.items()
    }


def efficiency(points: dict[int, float], ranks: int) -> float:
    return (points[ranks] / ranks) / (points[min(points)] / min(points))


def draw(speeds: Speeds, title: str, path: Path) -> None:
    from study import drawing

    figure, (speed, share) = drawing.new_figure(columns=2)
    drawing.lines(speed, {kind: list(points.items()) for kind, points in speeds.items()}, list(speeds))
    percent = {kind: [(ranks, 100 * efficiency(points, ranks)) for ranks in points] for kind, points in speeds.items()}
    drawing.legend(share, drawing.lines(share, percent, list(speeds)))
    for axes, label in ((speed, "samples a second"), (share, "efficiency, % of ideal")):
        axes.set_xscale("log", base=2)
        axes.set_xticks(list(speeds["weak"]), list(map(str, speeds["weak"])))
        axes.set(xlabel="ranks", ylabel=label, ylim=(0, 1.05 * axes.get_ylim()[1]))
    figure.suptitle(title)
    path.write_text(drawing.as_svg(figure), "utf-8")


def main() -> int:
    arguments = parse_arguments()
    require_matplotlib()
    arguments.out.mkdir(parents=True, exist_ok=True)
    speeds = measure(arguments)
    rows = [("scaling", "ranks", "samples_per_second", "efficiency")]
    for kind, points in speeds.items():
        rows += [
            (kind, str(ranks), f"{speed:.2f}", f"{efficiency(points, ranks):.3f}") for ranks, speed in points.items()
        ]
    with (arguments.out / "scaling.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    for row in rows:
        print("{:12}{:>6}{:>20}{:>12}".format(*row))
    for ranks, speed in speeds.get("independent", {}).items():
        print(f"weak scaling on {ranks} reaches {speeds['weak'][ranks] / speed:.1%} of as many independent runs")
    title = f"{arguments.model}, batch {arguments.batch} on one rank, {arguments.threads} thread(s) a rank"
    draw(speeds, title, arguments.out / "scaling.svg")
    print(f"wrote scaling.csv and scaling.svg in {arguments.out}")
    return 0


if __name__ == "__main__":
    run_script(main)
