"""What it means to agree with PyTorch: a few steps of SGD, against the same steps in fp64."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from peer.program import output_of

Array = NDArray[Any]
Tensors = dict[str, Array]

STEPS = 3
BATCH = 7  # No number of devices from 2 to 4 divides it.
RATE, MOMENTUM, DECAY = 0.01, 0.9, 1e-4
# Rounding can tip one ReLU or pooling choice in a correct program. A fault fails every seed.
SEEDS = (1, 2, 3)


@dataclass
class Data:
    """What a network learns from."""

    shape: Sequence[int]  # Of a sample, with its channels last.
    element: str  # Pixels are uint8, counts int16 and tokens int64; float32 is taken as it is.
    bound: int  # Values lie from 0 to below this.
    task: str
    outputs: int

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    def draw(self, count: int, random: np.random.RandomState) -> tuple[Array, Array]:
        """Noise, and its labels or targets."""
        shape = (count, *self.shape)
        reals = self.element == "float32"
        inputs = random.rand(*shape) if reals else random.randint(0, self.bound, shape, np.dtype(self.element))
        truth = (
            random.randint(0, self.outputs, count) if self.classifies else random.uniform(-1, 1, (count, self.outputs))
        )
        return inputs.astype(self.element), truth if self.classifies else truth.astype(np.float32)


@dataclass
class Problem:
    """Samples for all the steps, and first weights, that follow from a seed."""

    data: Data
    inputs: Array
    truth: Array
    weights: Tensors

    @property
    def batch(self) -> int:
        return len(self.inputs) // STEPS


@dataclass
class Result:
    losses: Array  # Of each step.
    outputs: Array  # Predictions for the first batch, after the last step.
    changes: Tensors


@dataclass
class Reference:
    seed: int
    problem: Problem
    exact: Result  # In fp64.
    fp32_errors: dict[str, float]


def first_weights(shapes: dict[str, tuple[int, ...]], seed: int) -> Tensors:
    """The paper's, except that nothing is just 0 or 1, which would hide its faults."""
    random = np.random.RandomState(seed)  # The one generator whose numbers NumPy promises to keep.
    weights = {}
    for name, shape in sorted(shapes.items()):
        values = random.standard_normal(shape) if len(shape) > 2 else random.uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= math.sqrt(2 / math.prod(shape[1:]))
        elif name.endswith((".weight", ".running_var")):
            values = 1 + 0.1 * values
        elif not name.endswith(".peephole"):
            values *= 0.01
        weights[name] = values.astype(np.float32)
    return weights


def make_problem(data: Data, shapes: dict[str, tuple[int, ...]], seed: int) -> Problem:
    inputs, truth = data.draw(STEPS * BATCH, np.random.RandomState(seed))
    inputs[:, : data.shape[0] // 3] = 0  # A plain background makes ties for pooling.
    return Problem(data, inputs, truth, first_weights(shapes, seed))


def losses_of(run: Path) -> Array:
    events = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return np.array([event["loss"] for event in events if event["event"] == "step"])


def load_checkpoint(run: Path) -> dict[str, Array]:
    """Its batch norm has the running statistics that PyTorch has, which the run's model measures anew."""
    tensors = load_file(run / "checkpoint.safetensors")
    return {name: values for name, values in tensors.items() if not name.startswith("optimizer/")}


def run_program(
    program: Sequence[str], options: Sequence[str], model: Sequence[str], problem: Problem, folder: Path
) -> Result:
    """Trains and predicts with `program`, which may start with a launcher, in an empty folder."""

    def run(*arguments: object) -> str:
        own = [option for option in options if arguments[0] == "train" or not option.startswith("--timers=")]
        return output_of([*program, *arguments, *own])

    (folder / "data").mkdir(parents=True)
    for split, count in (("train", None), ("test", problem.batch)):
        np.save(folder / f"data/x_{split}.npy", problem.inputs[:count])
        np.save(folder / f"data/y_{split}.npy", problem.truth[:count])
    save_file(problem.weights, folder / "first.safetensors")
    files = ["--data", folder / "data", "--init", folder / "first.safetensors", "--out", folder / "run"]
    order = ["--epochs", 1, "--batch", problem.batch, "--no-shuffle", "--no-augment", "--validation", 0]
    sgd = ["--optimizer", "sgd", "--schedule", "constant", "--lr", RATE, "--momentum", MOMENTUM, "--decay", DECAY]
    run("train", *model, *files, *order, *sgd)
    trained = load_checkpoint(folder / "run")
    printed = run("predict", folder / "run/checkpoint.safetensors", folder / "data/x_test.npy", "--json")
    predictions = map(json.loads, printed.splitlines())
    return Result(
        losses_of(folder / "run"),
        np.array([row.get("outputs") or list(row["probabilities"].values()) for row in predictions]),
        {name: trained[name].astype(np.float64) - first for name, first in problem.weights.items()},
    )


def errors(found: Result, exact: Result) -> dict[str, float]:
    """Losses and outputs differ absolutely; changes in weights as a share of their L2 norm."""

    def relative(names: Sequence[str]) -> float:
        missed = sum(np.sum((found.changes[name] - exact.changes[name]) ** 2) for name in names)
        return math.sqrt(missed and missed / sum(np.sum(exact.changes[name] ** 2) for name in names))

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
