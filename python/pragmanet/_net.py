"""A model with its weights."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, numbers, packed, samples
from ._history import History, Progress, Row
from ._native import Event, FilePath, call, free_with, options_from, watching

STEP_OPTIONS = (
    "momentum",
    "decay",
    "optimizer",
    "seed",
    "freeze",
    "augment",
    "flip",
    "pad",
    "zoom",
    "jitter",
    "mixup",
    "class_weights",
)


@dataclass
class Origin:
    """What a net remembers of the PyTorch module that it came from."""

    places: dict[str, tuple[str, bool, tuple[int, ...]]] = field(default_factory=dict)
    """For each of the module's tensors that the net has: our name, whether ours is transposed, and its own shape."""

    others: dict[str, Array] = field(default_factory=dict)
    frozen: list[str] = field(default_factory=list)
    output_shape: tuple[int, ...] = ()
    drops: bool = False


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


class Tensors(Mapping[str, Array]):
    """A net's weights or gradients, by name and in PyTorch's layout. Reading gives a copy; assign to change one."""

    def __init__(self, net: "Net", part: str) -> None:
        self._net, self._part = net, part
        wanted = ("trained", "statistic", "constant") if part == "weights" else ("trained",)
        self._shapes = {it["name"]: tuple(it["shape"]) for it in net._facts["tensors"] if it["kind"] in wanted}

    def __getitem__(self, name: str) -> Array:
        values = np.empty(self._shapes[name], np.float32)
        self._net._call(self._part, tensor=name, out=values)
        return values

    def __setitem__(self, name: str, given: Any) -> None:
        values = numbers(given, name)
        if values.shape != self._shapes[name]:
            raise ValueError(f"{name} has the shape {self._shapes[name]}, not {values.shape}")
        self._net._call(f"set_{self._part}", tensor=name, values=packed(values, keep_bytes=False))

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


class Net:
    """Made by `load` or `from_torch`. Options are the command's, with underscores for dashes."""

    def __init__(self, maker: str, path: Path, options: Mapping[str, Any], origin: Origin | None = None) -> None:
        self._handle = call(maker, path=path, options=options_from(options))
        free_with(self, "net", self._handle)
        self._placement = {key: options[key] for key in options.keys() - {"set", "model", "scale", "mean", "deviation"}}
        self._origin = origin
        self._facts = self._call("describe")

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int | None = None,
        batch: int | None = None,
        lr: float | None = None,
        validation: float | tuple[Any, Any] | None = None,
        progress: bool | None = None,
        on_step: Callable[[Row], bool | None] | None = None,
        **options: Any,
    ) -> History:
        """Trains on arrays, on a path as for `--data`, or on batches (x, y) such as a DataLoader's.

        What is not given follows the model's recipe. `validation` is a share to hold out, or a pair of arrays.
        Training stops if `on_step` returns False. After that, or Ctrl-C, the net has the weights of its last step.
        """
        history, bar = History(), Progress(progress)

        def watch(event: Event) -> bool:
            if "epoch" in event:
                history.epochs.append(event["epoch"])
                bar.epoch(event["epoch"])
                return True
            history.steps.append(event["step"])
            bar.step(event["step"], event["steps"])
            return not on_step or on_step(event["step"]) is not False

        pair = validation if isinstance(validation, tuple | list) else None
        options |= {"epochs": epochs, "batch": batch, "lr": lr, "validation": None if pair else validation}
        if y is None and not _is_path(x) and not hasattr(x, "__array__") and hasattr(x, "__iter__"):
            self._fit_batches(x, pair, options, watch)
            return history
        if _is_path(x) and (pair or y is not None):
            raise TypeError("a path brings its own answers and validation samples")
        data = {"path": Path(x)} if _is_path(x) else self._batch(x, y)
        if pair:
            data |= {
                f"val_{key}": array for key, array in self._batch(*pair, names="validation[0] validation[1]").items()
            }
        if self._origin:
            options.setdefault("statistics", "running")
        try:
            with watching(watch):
                self._call("fit", **data, options=self._options(options))
        finally:
            self._facts = self._call("describe")
        return history

    def _fit_batches(
        self, batches: Any, validation: Any, options: dict[str, Any], watch: Callable[[Event], bool]
    ) -> None:
        given = {key: value for key, value in options.items() if value is not None}
        if refused := given.keys() - {*STEP_OPTIONS, "epochs", "lr", "schedule"}:
            raise TypeError(f"fit takes no {min(refused)} with batches that are ready made")
        if not hasattr(batches, "__len__") or len(batches) == 0:
            raise TypeError(
                "x must be an array, a path, or one or more batches that have a len(); step takes any others"
            )
        count, recipe = len(batches), options_from(given)
        self._call("rate_at", step=0, steps=count, options=recipe)
        epochs = int(given.get("epochs", self._facts["epochs"]))
        for epoch in range(epochs):
            rows, start = [], time.perf_counter()
            for number, batch in enumerate(batches, epoch * count):
                x, y, *_ = (*batch, None) if isinstance(batch, tuple | list) else (batch, None)
                lr = self._call("rate_at", step=min(number, epochs * count - 1), steps=count, options=recipe)
                before = time.perf_counter()
                loss = self.step(x, y, lr=lr, **{key: given[key] for key in STEP_OPTIONS if key in given})
                ms = 1000 * (time.perf_counter() - before)
                rows.append({"epoch": epoch, "step": number, "samples": len(x), "loss": loss, "lr": lr, "ms": ms})
                if not watch({"step": rows[-1], "steps": epochs * count}):
                    return
            loss = float(np.average([row["loss"] for row in rows], weights=[row["samples"] for row in rows]))
            summary = {"epoch": epoch, "loss": loss, "ms": 1000 * (time.perf_counter() - start)}
            scores = self.evaluate(*validation) if validation else {}
            watch({"epoch": summary | {f"val_{name}": value for name, value in scores.items()}})

    def evaluate(self, x: Any, y: Any = None, **options: Any) -> dict[str, float]:
        """The loss and the model's metrics, on arrays or on a path's test samples."""
        if options and not _is_path(x):
            raise TypeError(f"evaluate takes {min(options)} only with a path")
        data = {"path": Path(x), "options": options_from(options)} if _is_path(x) else self._batch(x, y)
        return dict(self._call("evaluate", **data))

    def predict(self, x: Any) -> Array:
        """Probabilities, if there are classes. `x` is an array, a picture's path, or a list of those."""
        paths = [x] if _is_path(x) else x if isinstance(x, list | tuple) and x and all(map(_is_path, x)) else None
        data: dict[str, Any] = {"paths": list(map(Path, paths))} if paths else {"x": self._inputs(x, "x")}
        out = np.empty((len(next(iter(data.values()))), *self._facts["output_shape"]), np.float32)
        self._call("predict_pictures" if paths else "predict", **data, out=out)
        if self._facts.get("layout") != "channels_last":
            out = np.moveaxis(out, -1, 1)
        return out.reshape(len(out), *self._origin.output_shape) if self._origin else out

    def step(self, x: Any, y: Any = None, *, lr: float | None = None, **options: Any) -> float:
        """Trains on one batch, and returns its loss. The optimizer goes on from the last step."""
        return float(self._call("step", **self._batch(x, y), options=self._options(options | {"lr": lr})))

    def compute_gradients(self, x: Any, y: Any = None, **options: Any) -> float:
        """The first half of `step`. It fills `gradients`, and leaves the weights alone."""
        return float(self._call("compute_gradients", **self._batch(x, y), options=self._options(options)))

    def apply_gradients(self, *, lr: float | None = None) -> None:
        """The second half of `step`."""
        self._call("apply_gradients", options=options_from({"lr": lr}))

    @property
    def weights(self) -> Tensors:
        return Tensors(self, "weights")

    @property
    def gradients(self) -> Tensors:
        return Tensors(self, "gradients")

    @property
    def classes(self) -> list[str]:
        """Their names, in the order of a prediction."""
        return list(self._facts["classes"])

    def state_dict(self) -> dict[str, Any]:
        """PyTorch's tensors, for a module's `load_state_dict`."""
        import torch

        weights = self.weights
        if not self._origin:
            return {name: torch.from_numpy(values) for name, values in weights.items()}
        state = {name: values.copy() for name, values in self._origin.others.items()}
        for name, (ours, transposed, shape) in self._origin.places.items():
            values = weights[ours].T.copy() if transposed else weights[ours]
            state[name] = values.reshape(shape) if values.size == math.prod(shape) else values  # Or it has new classes.
        return {name: torch.from_numpy(values) for name, values in state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """From PyTorch's tensors, or arrays. If one is missing or does not fit, nothing changes."""
        weights, new = self.weights, {}
        places = (
            self._origin.places
            if self._origin
            else {name: (name, False, shape) for name, shape in weights._shapes.items()}
        )
        for name, (ours, transposed, shape) in places.items():
            values = numbers(state[name], name)
            if values.shape != shape or not np.isfinite(values).all():
                raise ValueError(f"{name} must be finite, and of the shape {shape}; it has {values.shape}")
            new[ours] = (values.T if transposed else values).reshape(weights._shapes[ours])
        for name, values in new.items():
            weights[name] = values

    def timers(self) -> list[dict[str, Any]]:
        """Each kernel's median `ms` in a step of the latest `fit` on arrays or a path, with its `layer`, `pass` and
        `backend`."""
        return [dict(row) for row in self._facts["timers"]]

    def save(self, path: FilePath) -> None:
        """As safetensors, which `load` and the command read."""
        self._call("save", path=Path(path))

    def export(self, path: FilePath) -> None:
        """As ONNX."""
        self._call("export", path=Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.safetensors"))
            return _unpickle, (path.read_bytes(), self._placement, self._origin and vars(self._origin))

    def __repr__(self) -> str:
        count = sum(map(math.prod, self.gradients._shapes.values()))
        return f"<pragmanet.Net {self._facts['name']}: {self._facts['task']}, {count:,} parameters>"

    def _call(self, name: str, **request: Any) -> Any:
        return call(name, net=self._handle, **request)

    def _options(self, keywords: Mapping[str, Any]) -> list[tuple[str, str]]:
        return options_from({"freeze": self._origin.frozen if self._origin else None}) + options_from(keywords)

    def _inputs(self, x: Any, name: str) -> Array:
        shape = self._facts["input_shape"]
        if self._facts.get("features") == "open" and np.ndim(x) == 2:
            shape = [1, np.shape(x)[1]]
        return samples(x, name, shape, self._facts.get("layout"))

    def _batch(self, x: Any, y: Any, names: str = "x y") -> dict[str, Any]:
        (x_name, y_name), task, shape = names.split(), self._facts["task"], self._facts["output_shape"]
        inputs = self._inputs(x, x_name)
        if task == "reconstruction":
            return {"x": inputs}
        if y is None:
            raise TypeError(f"{y_name} is missing: the model needs an answer for each sample")
        shape = [1] if task == "classification" else [*shape[:-1], 1] if task == "segmentation" else shape
        answers = samples(y, y_name, shape, self._facts.get("layout"))
        if len(answers) != len(inputs):
            raise ValueError(f"{x_name} has {len(inputs)} samples, but {y_name} has {len(answers)}")
        return {"x": inputs, "y": answers}


def load(source: FilePath, **options: Any) -> Net:
    """A built-in model by its name, a YAML or ONNX file, saved weights, or a run's folder.

    The options are `on`, `devices`, `backend`, `precision`, `fuse`, `timers`, `deterministic`, `scale`, `mean`,
    `deviation`, and `set`, which is a dict. For weights that PyTorch saved, `model` names their model.
    """
    path = Path(source)
    holds_weights = path.suffix == ".safetensors" or (path / "model.safetensors").exists() or "model" in options
    return Net("from_weights" if holds_weights else "from_model", path, options)


def _unpickle(weights: bytes, options: dict[str, Any], origin: dict[str, Any] | None) -> Net:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.safetensors")).write_bytes(weights)
        return Net("from_weights", path, options, Origin(**origin) if origin else None)
