"""What it means to agree with PyTorch: a few steps of SGD, against the same steps in fp64."""

import json
import math
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from peer import idx

Tensors = dict[str, NDArray[Any]]

STEPS = 3
RATE, MOMENTUM, DECAY = 0.01, 0.9, 1e-4
# Rounding can tip one ReLU or pooling choice in a correct program. A fault fails every seed.
SEEDS = (1, 2, 3)


@dataclass
class Problem:
    """Images and first weights that follow from a seed."""

    images: idx.Bytes  # [STEPS * batch][height][width][channels]
    labels: idx.Bytes
    weights: Tensors

    @property
    def batch(self) -> int:
        return len(self.labels) // STEPS


@dataclass
class Result:
    losses: NDArray[Any]  # Of each step.
    outputs: NDArray[Any]  # Probabilities for the first batch, after the last step.
    changes: Tensors


def first_weights(shapes: dict[str, tuple[int, ...]], seed: int) -> Tensors:
    """The paper's, except that biases aren't zero, which would hide their faults."""
    random = np.random.RandomState(seed)  # The one generator whose numbers NumPy promises to keep.
    weights = {}
    for name, shape in sorted(shapes.items()):
        scale = 0.01 if len(shape) == 1 else math.sqrt(2 / math.prod(shape[1:]))
        values = random.standard_normal(shape) if len(shape) == 4 else random.uniform(-1, 1, shape)
        weights[name] = (scale * values).astype(np.float32)
    return weights


def make_problem(
    image_shape: Sequence[int], classes: int, shapes: dict[str, tuple[int, ...]], batch: int, seed: int
) -> Problem:
    random = np.random.RandomState(seed)
    images = random.randint(0, 256, (STEPS * batch, *image_shape)).astype(np.uint8)
    images[:, : image_shape[0] // 3] = 0  # A plain background makes ties for pooling.
    labels = random.randint(0, classes, STEPS * batch).astype(np.uint8)
    return Problem(images, labels, first_weights(shapes, seed))


def run_program(program: Sequence[str], options: Sequence[str], model: str, problem: Problem, folder: Path) -> Result:
    """Trains and predicts with `program`, which may start with a launcher, in an empty folder."""

    def run(*arguments: object) -> str:
        command = [*program, *map(str, arguments), *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed: {done.stderr.strip()}")
        return done.stdout

    first = slice(problem.batch)
    idx.write_split(folder / "data", "train", problem.images, problem.labels)
    idx.write_split(folder / "data", "t10k", problem.images[first], problem.labels[first])
    save_file(problem.weights, folder / "first.safetensors")
    files = ["--data", folder / "data", "--init", folder / "first.safetensors", "--out", folder / "run"]
    order = ["--epochs", 1, "--batch", problem.batch, "--no-shuffle", "--schedule", "constant"]
    run("train", model, *files, *order, "--lr", RATE, "--momentum", MOMENTUM, "--decay", DECAY)
    events = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())
    trained = load_file(folder / "run/model.safetensors")

    (folder / "pictures").mkdir()
    for number, image in enumerate(problem.images[first]):
        height, width, channels = image.shape
        header = f"P{5 if channels == 1 else 6} {width} {height} 255\n"
        (folder / f"pictures/{number:06}.pnm").write_bytes(header.encode() + image.tobytes())
    predictions = run("predict", folder / "run", folder / "pictures", "--json").splitlines()
    return Result(
        np.array([event["loss"] for event in events if event["event"] == "step"]),
        np.array([list(json.loads(line)["probabilities"].values()) for line in predictions]),
        {name: trained[name].astype(np.float64) - first for name, first in problem.weights.items()},
    )


def errors(found: Result, exact: Result) -> dict[str, float]:
    """Losses and outputs differ absolutely; changes in weights as a share of their L2 norm."""

    def relative(names: Sequence[str]) -> float:
        missed = sum(np.sum((found.changes[name] - exact.changes[name]) ** 2) for name in names)
        return math.sqrt(missed / sum(np.sum(exact.changes[name] ** 2) for name in names))

    return {
        "loss": float(np.abs(found.losses - exact.losses).max()),
        "outputs": float(np.abs(found.outputs - exact.outputs).max()),
        "all weights": relative(list(exact.changes)),
        **{name: relative([name]) for name in exact.changes},
    }


def excesses(ours: dict[str, float], pytorch_fp32: dict[str, float]) -> list[str]:
    """The errors past their bounds, which are never tighter than three times PyTorch's own."""
    fixed = {"loss": 1e-4, "outputs": 1e-4, "all weights": 1e-3}
    bounds = {name: max(fixed.get(name, 5e-3), 3 * pytorch_fp32[name]) for name in ours}
    return [f"{name}: {ours[name]:.1e} > {bounds[name]:.1e}" for name in ours if not ours[name] <= bounds[name]]
