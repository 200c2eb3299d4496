#!/usr/bin/env python3
"""Checks that PragmaNet agrees with PyTorch, then times both sides in turn on the CPU.

Where PyTorch isn't installed, the first run installs it into .deps/pytorch.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from environment import ROOT, python_with, run_script

PACKAGES = {"torch": "torch", "numpy": "numpy", "safetensors": "safetensors", "yaml": "pyyaml"}
FASHION = Path("/usr/share/datasets/fashion-mnist")

# Without these, glibc hands every large tensor back to the kernel, and PyTorch takes twice as long.
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
HELD_TO = {
    "best": {},
    "avx2": {
        "PRAGMANET_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    },
}


def parse_arguments() -> argparse.Namespace:
    own_data = any((ROOT / "MNIST").glob("train-images*"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--only", choices=["agreement", "speed"], help="leave out the other half")
    add("--program", type=shlex.split, default=shlex.quote(str(ROOT / "main-omp-cpu")), help="with any launcher")
    add("--model", type=Path, default=ROOT / "models/pmam23.yaml", help="a model file")
    add("--backends", nargs="+", default=["loops", "tuned"], help="for agreement")
    add("--devices", nargs="+", type=int, default=[1, 2, 3, 4], help="for agreement")
    add("--data", type=Path, default=ROOT / "MNIST" if own_data else FASHION, help="IDX files to time on")
    add("--batch", type=int, default=1000, help="for timing")
    add("--fuse", choices=["on", "off"], default="off", help="for timing")
    add("--isa", choices=list(HELD_TO), default="best", help="holds both sides to an instruction set")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
    add("--rounds", type=int, default=5, help="turns that each side gets")
    add("--steps", type=int, default=5, help="timed steps in a turn")
    add("--record", type=Path, metavar="FILE", help="only write PyTorch's results for --model, for the tests")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if "PRAGMANET_PEER" not in os.environ:  # The allocator and the libraries read their settings at start-up.
        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(arguments.threads))
        settings = {**TUNED_ALLOCATOR, **HELD_TO[arguments.isa], **threads, "PRAGMANET_PEER": "1"}
        python = python_with(PACKAGES, "pytorch")
        os.execve(python, [python, *sys.argv], {**os.environ, **settings})

    from peer import commands

    if arguments.record:
        commands.record(arguments)
        return 0
    if arguments.only != "speed" and not commands.check_agreement(arguments):
        raise RuntimeError("PragmaNet disagrees with PyTorch on every seed, so nothing was timed")
    if arguments.only != "agreement":
        commands.compare_speed(arguments)
    return 0


if __name__ == "__main__":
    run_script(main)
