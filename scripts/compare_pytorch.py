#!/usr/bin/env python3
"""Checks that PragmaNet agrees with PyTorch, then times the paper's network on both sides in turn, on the CPU.

Where PyTorch isn't installed, the first run installs it into .deps/pytorch.
"""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path

from environment import ROOT, count, run_script
from peer import catalogue, launch

FASHION = Path("/usr/share/datasets/fashion-mnist")
PARTS = {
    "agreement": "three steps of each network",
    "speed": "a step of the paper's network",
    "race": "the time to 99 per cent on MNIST",
    "imports": "a network of each of torchvision's families, and twenty of timm's, agree through ONNX",
    "training": "a step of torchvision's networks",
    "table": "all the speeds of docs/performance.md, for performance.sh",
    "memory": "the peak memory of those steps",
    "fine-tuning": "the accuracy that a pretrained ResNet-18 reaches on a folder of pictures",
    "speed-run": "the recipe of cifar10-fast, at a quarter of its width",
    "inference": "three of torchvision's networks beside ONNX Runtime and OpenVINO",
}


def parse_arguments() -> argparse.Namespace:
    own_data = any((ROOT / "MNIST").glob("train-images*"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--only", choices=list(PARTS), help="; ".join(f"{name}: {part}" for name, part in PARTS.items()))
    add("--program", type=shlex.split, default=shlex.quote(str(ROOT / "main-omp-cpu")), help="with any launcher")
    add("--models", nargs="+", choices=list(catalogue.FOR_AGREEMENT), metavar="NAME", help="for agreement, if not all")
    add("--imports", nargs="+", metavar="NAME", help="such as timm/convnext_atto, for the parts that import")
    add("--exporters", nargs="+", default=["dynamo", "TorchScript", "export_onnx.py"], help="for imports")
    add("--backends", nargs="+", default=["loops", "tuned"], help="for agreement")
    add("--devices", nargs="+", type=count, default=[1, 3], help="for agreement")
    add("--data", type=Path, default=ROOT / "MNIST" if own_data else FASHION, help="IDX files of real images")
    add("--batch", type=count, default=1000, help="for timing")
    add("--fuse", choices=["on", "off"], default="on", help="for timing")
    add("--isa", choices=list(launch.HELD_TO), default="best", help="holds both sides to an instruction set")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), help="for both sides")
    add("--rounds", type=count, default=5, help="turns that each side gets")
    add("--steps", type=count, default=5, help="timed steps in a turn")
    add("--out", type=Path, default=Path("speed.csv"), help="for the table")
    add("--record", type=Path, metavar="DIR", help="only write PyTorch's results for the tests")
    return parser.parse_args()


def require_agreement(failed: list[str]) -> None:
    if failed:
        raise RuntimeError(f"PragmaNet disagrees with PyTorch on every seed of {', '.join(failed)}")


def main() -> int:
    arguments = parse_arguments()
    # Before PyTorch is installed, which takes minutes.
    if not arguments.record and not (arguments.program and shutil.which(arguments.program[0])):
        raise RuntimeError(f"cannot run {shlex.join(arguments.program)}; build it first")
    if "PRAGMANET_PEER" not in os.environ:
        python = launch.python(with_onnx=arguments.only not in (None, "agreement", "speed", "race"))
        settings = {**launch.tuned_environment(arguments.threads, arguments.isa), "PRAGMANET_PEER": "1"}
        os.execve(python, [python, *sys.argv], settings)

    from peer import commands

    if arguments.record:
        commands.record(arguments)
        return 0
    if arguments.only == "table":
        from peer.table import write_table

        write_table(arguments)
        return 0
    if arguments.only == "race":
        from peer.race import race

        race(arguments)
        return 0
    if arguments.only in ("training", "memory", "inference"):
        from peer import vision

        getattr(vision, f"compare_{arguments.only}")(arguments)
        return 0
    if arguments.only in ("fine-tuning", "speed-run"):
        from peer import recipes

        (recipes.compare_fine_tuning if arguments.only == "fine-tuning" else recipes.compare_speed_run)(arguments)
        return 0
    if arguments.only == "imports":
        from peer.imports import check_imports

        require_agreement(check_imports(arguments))
        return 0
    names = [] if arguments.only == "speed" else arguments.models or catalogue.FOR_AGREEMENT
    require_agreement([name for name in names if not commands.check_agreement(arguments, name)])
    if "candle-autoencoder" in names:
        commands.compare_curves(arguments)
    if arguments.only != "agreement":
        commands.compare_speed(arguments)
    return 0


if __name__ == "__main__":
    run_script(main)
