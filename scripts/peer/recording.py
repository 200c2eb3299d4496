"""PyTorch's results kept in a file, so that agreement can be tested without PyTorch."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from peer.agreement import Data, Reference, Result, make_problem


def save(path: Path, references: list[Reference]) -> None:
    """A seed's changes lie end to end, since hundreds of names would outweigh them."""
    tensors = {}
    for reference in references:
        exact = reference.exact
        changes = np.concatenate([values.ravel() for values in exact.changes.values()])
        errors = np.array(list(reference.fp32_errors.values()))
        parts = {"losses": exact.losses, "outputs": exact.outputs, "changes": changes, "errors": errors}
        for name, values in parts.items():
            tensors[f"{reference.seed}/{name}"] = np.ascontiguousarray(values, np.float32)
    first = references[0]
    case = {
        "seeds": [reference.seed for reference in references],
        "data": astuple(first.problem.data),
        "shapes": {name: values.shape for name, values in first.exact.changes.items()},
    }
    save_file(tensors, path, {"case": json.dumps(case)})


def load(path: Path) -> list[Reference]:
    with safe_open(path, "np") as file:
        case = json.loads(file.metadata()["case"])
    tensors, shapes = load_file(path), case["shapes"]
    references = []
    for seed in case["seeds"]:
        own = {
            name: tensors[f"{seed}/{name}"].astype(np.float64) for name in ("losses", "outputs", "changes", "errors")
        }
        parts = np.split(own["changes"], np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
        changes = {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        errors = dict(zip(["loss", "outputs", "all weights", *shapes], own["errors"], strict=True))
        problem = make_problem(Data(*case["data"]), shapes, seed)
        references.append(Reference(seed, problem, Result(own["losses"], own["outputs"], changes), errors))
    return references
