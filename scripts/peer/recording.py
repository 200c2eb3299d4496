"""PyTorch's results kept in a file, so that agreement can be tested without PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from peer.agreement import Problem, Result, make_problem


@dataclass
class Reference:
    seed: int
    problem: Problem
    exact: Result  # In fp64.
    fp32_errors: dict[str, float]


def save(path: Path, references: list[Reference]) -> None:
    tensors, cases = {}, {}
    for reference in references:
        exact = reference.exact
        for name, values in {"losses": exact.losses, "outputs": exact.outputs, **exact.changes}.items():
            tensors[f"{reference.seed}/{name}"] = np.ascontiguousarray(values, np.float32)
        cases[reference.seed] = {"image": reference.problem.images.shape[1:], "errors": reference.fp32_errors}
    save_file(tensors, path, {"cases": json.dumps(cases)})


def load(path: Path) -> list[Reference]:
    with safe_open(path, "np") as file:
        cases = json.loads(file.metadata()["cases"])
    tensors = load_file(path)
    references = []
    for seed, case in cases.items():
        own = {name.split("/")[1]: tensors[name].astype(np.float64) for name in tensors if name.startswith(f"{seed}/")}
        exact = Result(own.pop("losses"), own.pop("outputs"), own)
        batch, classes = exact.outputs.shape
        shapes = {name: values.shape for name, values in own.items()}
        problem = make_problem(case["image"], classes, shapes, batch, int(seed))
        references.append(Reference(int(seed), problem, exact, case["errors"]))
    return references
