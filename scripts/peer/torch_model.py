"""A PragmaNet model file as a PyTorch module, and its steps."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import nn

from peer import agreement, idx
from peer.agreement import Problem, Result, Tensors
from peer.recording import Reference


class Network(nn.Module):
    """Returns scores, without the softmax. Its state_dict is that of model.safetensors."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        description = yaml.safe_load(path.read_text())
        self.input = description["input"]
        self.image_shape = (self.input["height"], self.input["width"], self.input["channels"])
        self.layers = description["layers"][:-1]
        x = torch.zeros(1, self.input["channels"], self.input["height"], self.input["width"])
        for layer in self.layers:
            self.add_module(layer["name"], make_layer(layer, x.shape[1:], description.get("classes")))
            x = self.apply_layer(layer, x)
        self.classes = x.numel()

    def apply_layer(self, layer: dict[str, Any], x: torch.Tensor) -> torch.Tensor:
        if layer["type"] == "dense":
            x = x.flatten(1)
        x = self.get_submodule(layer["name"])(x)
        return x.relu_() if layer.get("activation") == "relu" else x

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            x = self.apply_layer(layer, x)
        return x.flatten(1)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(tensor.shape) for name, tensor in self.state_dict().items()}

    def set_weights(self, weights: Tensors) -> None:
        self.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})

    def preprocess(self, images: idx.Bytes) -> torch.Tensor:
        x = torch.tensor(images).reshape(-1, *self.image_shape).permute(0, 3, 1, 2) / 255.0
        normalised: torch.Tensor = (x.double() - self.input.get("mean", 0)) / self.input.get("deviation", 1)
        return normalised.to(next(self.parameters())).clone(memory_format=torch.contiguous_format)

    def sgd(self, fused: bool = False) -> torch.optim.SGD:
        return torch.optim.SGD(
            self.parameters(), agreement.RATE, agreement.MOMENTUM, weight_decay=agreement.DECAY, fused=fused
        )


def make_layer(layer: dict[str, Any], shape: torch.Size, classes: int | None) -> nn.Module:
    width = layer.get("filters", layer.get("outputs"))
    width = classes if width == "classes" else width
    padding = layer.get("padding", 0)
    match layer["type"]:
        case "conv":
            return nn.Conv2d(shape[0], width, layer["size"], layer.get("stride", 1), padding)
        case "maxpool":
            return nn.MaxPool2d(layer["size"], layer.get("stride"), padding)
        case "dense":
            return nn.Linear(shape.numel(), width)
        case "relu":
            return nn.ReLU()
    raise ValueError(f"the layer type {layer['type']} has no counterpart here")


def run_steps(model: Path, problem: Problem, dtype: torch.dtype) -> Result:
    network = Network(model).to(dtype)
    network.set_weights(problem.weights)
    optimizer = network.sgd()
    batches = network.preprocess(problem.images).split(problem.batch)
    losses = []
    for x, labels in zip(batches, torch.tensor(problem.labels).long().split(problem.batch), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    trained = network.state_dict()
    changes = {name: trained[name].double().numpy() - first for name, first in problem.weights.items()}
    return Result(np.array(losses), network(batches[0]).softmax(1).detach().numpy(), changes)


def make_reference(model: Path, batch: int, seed: int) -> Reference:
    network = Network(model)
    problem = agreement.make_problem(network.image_shape, network.classes, network.shapes(), batch, seed)
    exact = run_steps(model, problem, torch.float64)
    return Reference(seed, problem, exact, agreement.errors(run_steps(model, problem, torch.float32), exact))


def clock(device: str) -> float:
    """In ms, once the device has finished its work."""
    if device != "cpu":
        torch.cuda.synchronize()
    return 1000 * time.perf_counter()


def laid_out(model: Path, channels_last: bool, device: str) -> tuple[Network, torch.memory_format]:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return Network(model).to(device, memory_format=layout), layout


def time_step(
    model: Path,
    weights: Tensors,
    images: idx.Bytes,
    labels: idx.Bytes,
    channels_last: bool,
    slice_size: int,
    steps: int,
    device: str = "cpu",
) -> float:
    """The median ms of a step. As in `bench`, each starts from the first weights, and one warms up."""
    network, layout = laid_out(model, channels_last, device)
    optimizer = network.sgd(fused=True)
    inputs = [x.clone(memory_format=layout) for x in network.preprocess(images).split(slice_size)]
    targets = torch.tensor(labels, device=device).long().split(slice_size)
    times = []
    for _ in range(steps + 1):
        network.set_weights(weights)
        start = clock(device)
        optimizer.zero_grad()
        for x, y in zip(inputs, targets, strict=True):
            (nn.functional.cross_entropy(network(x), y, reduction="sum") / len(labels)).backward()
        optimizer.step()
        times.append(clock(device) - start)
    return statistics.median(times[1:])


def time_layers(
    model: Path, weights: Tensors, images: idx.Bytes, channels_last: bool, steps: int, device: str
) -> dict[str, tuple[float, float]]:
    """The median ms of each layer's forward and backward pass, each to completion."""
    network, layout = laid_out(model, channels_last, device)
    network.set_weights(weights)
    x = network.preprocess(images).clone(memory_format=layout)
    medians = {}
    for layer in network.layers:
        forward, backward = [], []
        for _ in range(steps + 1):
            network.zero_grad()
            x.grad = None
            start = clock(device)
            y = network.apply_layer(layer, x)
            forward.append(clock(device) - start)
            gradient = torch.ones_like(y)
            start = clock(device)
            if y.requires_grad:
                y.backward(gradient)
            backward.append(clock(device) - start)
        medians[layer["name"]] = (statistics.median(forward[1:]), statistics.median(backward[1:]))
        x = y.detach().requires_grad_(y.requires_grad)
    return medians
