#!/usr/bin/env python3
"""Shows whether PyTorch's OpenMP runtime and ours slow each other: times each after its own work and the other's.

Run it in a Python that has both packages.
"""

import argparse
import importlib
import time
from collections.abc import Callable

import numpy as np


def ms_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def ours() -> Callable[[], object]:
    net, x = importlib.import_module("pragmanet").load("pmam23", on="cpu"), np.random.rand(64, 28, 28).astype("f")
    return lambda: net.step(x, np.arange(64) % 10, lr=0)


def theirs() -> Callable[[], object]:
    torch = importlib.import_module("torch")
    conv, x = torch.nn.Conv2d(32, 64, 3), torch.randn(64, 32, 28, 28)
    return lambda: conv(x).relu().sum().backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", choices=["torch", "pragmanet"], help="which is loaded and started first")
    works = {}
    for name in sorted(("torch", "pragmanet"), key=parser.parse_args().first.__ne__):
        works[name] = theirs() if name == "torch" else ours()
        works[name]()
    rounds = [[[ms_of(work) for _ in range(3)] for work in works.values()] for _ in range(30)]
    for name, (after_other, _, after_itself) in zip(works, np.median(rounds, axis=0), strict=True):
        print(f"{name:10}{after_itself:7.1f} ms after its own work,{after_other:7.1f} ms after the other's")


if __name__ == "__main__":
    main()
