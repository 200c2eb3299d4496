"""Times the built-in networks beside their twins in PyTorch, on GPUs if the program finds any."""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field

from environment import ROOT, count, default_program, run_script
from peer import launch

# The PaddlePaddle benchmark's grid, with the ms per batch that it published for Paddle 0.9 on Tesla K40m cards.
# The key is a model, an LSTM's width, and the number of devices.
K40M: dict[tuple[str, int | None, int], dict[int, float]] = {
    ("smallnet", None, 1): {64: 10.463, 128: 18.184, 256: 33.113, 512: 63.039},
    ("alexnet", None, 1): {64: 195, 128: 334, 256: 602, 512: 1629},
    ("alexnet", None, 4): {512: 347, 1024: 622},
    ("googlenet", None, 1): {64: 613, 128: 1149, 256: 2348},
    ("googlenet", None, 4): {512: 1178, 1024: 2367},
    ("lstm", 256, 1): {64: 83, 128: 110, 256: 170},
    ("lstm", 512, 1): {64: 184, 128: 261, 256: 414},
    ("lstm", 1280, 1): {64: 641, 128: 1007, 256: 1655},
    ("lstm", 256, 4): {256: 90, 512: 118},
    ("lstm", 512, 4): {256: 189, 512: 268},
}
OTHERS = {"resnet18": 256, "crescendonet": 128, "cosmoflow": 4, "candle-autoencoder": 128}
QUICK = {"smallnet": 128, "alexnet": 64, "googlenet": 32, "lstm": 128}
QUICK |= {"resnet18": 32, "crescendonet": 32, "cosmoflow": 1, "candle-autoencoder": 128}
ONE_LAYOUT = ("lstm", "candle-autoencoder")


@dataclass
class Row:
    model: str
    batch: int
    width: int | None = None
    devices: int = 1

    @property
    def settings(self) -> list[str]:
        return [f"--set=width={self.width}"] if self.width else []


@dataclass(order=True)
class Timing:
    ms: float
    megabytes: float = field(compare=False)  # The process's peak on the host.


def parse_arguments() -> argparse.Namespace:
    built = default_program()
    parser = argparse.ArgumentParser("suite.sh", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="one small batch of each network, for two cores")
    add("--program", type=shlex.split, default=[str(built)], help=f"with any launcher (default: {built.name})")
    add("--models", nargs="+", choices=list(QUICK), default=list(QUICK), metavar="NAME")
    add("--no-pytorch", action="store_true", help="time only our side")
    add("--rounds", type=count, default=2, help="turns that each side gets (default: 2)")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), help="for both sides")
    return parser.parse_args()


def rows_for(quick: bool) -> list[Row]:
    if quick:
        return [Row(model, batch, 256 if model == "lstm" else None) for model, batch in QUICK.items()]
    paddle = [Row(model, batch, width, devices) for (model, width, devices), ms in K40M.items() for batch in ms]
    return paddle + [Row(model, batch) for model, batch in OTHERS.items()]


def run(command: list[str], environment: dict[str, str]) -> tuple[str, float]:
    """Its output, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            raise RuntimeError((errors.read().splitlines() or [f"{command[0]} was killed"])[-1])
        return output.read(), usage.ru_maxrss * 1024 / 1e6


class Suite:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.environment = {**os.environ, "OMP_NUM_THREADS": str(arguments.threads)}
        self.python = None if arguments.no_pytorch else launch.python()
        self.info = run([*arguments.program, "info"], self.environment)[0]
        self.gpus = self.info.count("device:     GPU")

    def ours(self, row: Row) -> tuple[Timing, int]:
        """With the number of steps that bench found time for."""
        command = [*self.arguments.program, "bench", row.model, *row.settings, "--json", "--timers=off"]
        command += [f"--batch={row.batch}", f"--devices={row.devices}", f"--on={'gpu' if self.gpus else 'cpu'}"]
        printed, megabytes = run(command, self.environment)
        result = json.loads(printed)
        return Timing(result["ms_per_batch"], megabytes), result["steps"]

    def theirs(self, python: str, row: Row, channels: str, steps: int) -> Timing:
        command = [python, str(ROOT / "scripts/time_pytorch.py"), row.model, str(row.batch), *row.settings]
        command += [f"--steps={steps}", f"--channels={channels}", "--precisions=fp32"]
        command += [f"--device={'cuda' if self.gpus else 'cpu'}"]
        printed, megabytes = run(command, launch.tuned_environment(self.arguments.threads))
        return Timing(float(printed.splitlines()[-1].split()[3]), megabytes)

    def measure(self, row: Row) -> tuple[Timing, Timing | None]:
        """The sides take turns, and each counts at its best. PyTorch keeps the layout that won its first."""
        ours, theirs = [], []
        layouts = ["first", "compiled"] if row.model in ONE_LAYOUT else ["first", "last", "compiled"]
        for _ in range(self.arguments.rounds):
            timing, steps = self.ours(row)
            ours.append(timing)
            if self.python and row.devices == 1:
                best, layout = min((self.theirs(self.python, row, layout, steps), layout) for layout in layouts)
                theirs.append(best)
                layouts = [layout]
        return min(ours), min(theirs, default=None)

    def figures(self, row: Row) -> str:
        if row.devices > max(self.gpus, 1):
            return f"  not run: it needs {row.devices} GPUs"
        ours, theirs = self.measure(row)
        beside = [f"{theirs.ms:.1f}", f"{theirs.ms / ours.ms:.2f}x", f"{theirs.megabytes:.0f}"] if theirs else ["-"] * 3
        published = K40M.get((row.model, row.width, row.devices), {}).get(row.batch)
        own = [f"{ours.ms:.1f}", f"{1000 * row.batch / ours.ms:.2f}", f"{ours.megabytes:.0f}"]
        return columns([*own, *beside, f"{published:.0f}" if published else "-"])


def columns(cells: list[str]) -> str:
    return "".join(f"{cell:>12}" for cell in cells)


def main() -> int:
    arguments = parse_arguments()
    suite = Suite(arguments)
    print(suite.info.split("models:")[0].rstrip())
    if suite.python:
        print("PyTorch:   ", run([suite.python, "-c", "import torch; print(torch.__version__)"], suite.environment)[0])
    heading = ["ms", "samples/s", "host MB", "PyTorch ms", "speed-up", "its host MB", "K40m ms"]
    print(f"{'model':18}{'batch':>6}{'devices':>8}{columns(heading)}", flush=True)
    failed = False
    for row in (row for row in rows_for(arguments.quick) if row.model in arguments.models):
        try:
            figures = suite.figures(row)
        except RuntimeError as error:
            failed, figures = True, f"  failed: {error}"
        name = f"{row.model} {row.width or ''}"
        print(f"{name.strip():18}{row.batch:6}{row.devices:8}{figures}", flush=True)
    print("\nA step in fp32 on synthetic noise. K40m is other hardware: Paddle 0.9's own published times.")
    return int(failed)


if __name__ == "__main__":
    run_script(main)
