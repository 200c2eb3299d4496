#!/usr/bin/env python3
"""Exports a PyTorch model as ONNX that is fit for training: with its batch norm, its dropout and its weights' names.

Where PyTorch, torchvision, timm or ONNX isn't installed, the first run installs them into .deps/pytorch.
"""

import argparse
import sys
from pathlib import Path

from environment import run_script, switch_to
from peer import launch


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def sides(text: str) -> list[int]:
    return [int(word) for word in text.split("x")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="timm/NAME, torchvision/NAME, or FILE.py:NAME, where NAME() returns your module")
    add("out", type=Path, help="the .onnx file to write")
    add("--random", action="store_true", help="do not download the pretrained weights")
    add("--weights", type=Path, metavar="FILE", help="a state dict to load instead, as safetensors or from torch.save")
    add("--input", type=sides, metavar="CxHxW", help="a sample's shape (default: the model's, or 3x224x224)")
    add("--mean", type=numbers, metavar="X,...", help="of the input, from 0 to 1 (default: the model's)")
    add("--deviation", type=numbers, metavar="X,...", help="likewise")
    add("--overwrite", action="store_true", help="replace the file if it exists")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.out.exists() and not arguments.overwrite:
        raise RuntimeError(f"{arguments.out} exists; replace it with --overwrite")
    if not arguments.out.parent.is_dir():
        raise RuntimeError(f"the folder {arguments.out.parent} does not exist")
    switch_to(launch.python(with_onnx=True))

    from peer import exporting

    source = exporting.load(arguments.model, arguments.weights, pretrained=not (arguments.random or arguments.weights))
    if arguments.input:
        if source.resize:  # The crop keeps its share.
            source.resize = round(source.resize * max(arguments.input[1:]) / max(source.shape[1:]))
        source.shape = arguments.input
    source.mean, source.deviation = arguments.mean or source.mean, arguments.deviation or source.deviation
    if unused := exporting.export(source, arguments.out):
        print(
            f"notice: the output does not depend on these, so they are left out: {', '.join(unused)}", file=sys.stderr
        )
    print(f"saved in {arguments.out}")
    return 0


if __name__ == "__main__":
    run_script(main)
