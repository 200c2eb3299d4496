"""PyTorch's side of a comparison: its steps for agreement, and its times."""

import statistics
import time
from contextlib import AbstractContextManager, nullcontext
from unittest import mock

import numpy as np
import torch

from peer import agreement
from peer.agreement import Array, Problem, Reference, Result, Tensors
from peer.networks import Network

WAYS = {
    "first": "PyTorch",
    "last": "PyTorch, channels last",
    "compiled": "torch.compile",
    "oneDNN": "PyTorch, linear on oneDNN",
    "compiled oneDNN": "torch.compile, linear on oneDNN",
}


def set_weights(network: Network, weights: Tensors) -> None:
    network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})


def add_gradients(network: Network, x: torch.Tensor, truth: torch.Tensor, devices: int) -> float:
    """Returns the loss. Batch norm sees each device's share alone, and its statistics are averaged."""
    running = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
    before = [buffer.clone() for buffer in running]
    after = [torch.zeros_like(buffer) for buffer in running]
    total = 0.0
    for share, its_truth in zip(x.tensor_split(devices), truth.tensor_split(devices), strict=True):
        loss = network.loss(share, its_truth) * len(share) / len(x)
        loss.backward()
        total += loss.item()
        for buffer, old, new in zip(running, before, after, strict=True):
            new += buffer * len(share) / len(x)
            buffer.copy_(old)
    for buffer, new in zip(running, after, strict=True):
        buffer.copy_(new)
    return total


def run_steps(network: Network, problem: Problem, dtype: torch.dtype, devices: int) -> Result:
    set_weights(network.to(dtype).train(), problem.weights)
    groups = [
        {"params": [weight], "weight_decay": agreement.DECAY * network.decayed(name)}
        for name, weight in network.named_parameters()
    ]
    optimizer = torch.optim.SGD(groups, agreement.RATE, agreement.MOMENTUM)
    batches = network.prepare(torch.tensor(problem.inputs), dtype).split(problem.batch)
    losses = []
    for x, truth in zip(batches, torch.tensor(problem.truth).split(problem.batch), strict=True):
        optimizer.zero_grad()
        losses.append(add_gradients(network, x, truth, devices))
        optimizer.step()
    trained = network.state_dict()
    changes = {name: trained[name].double().numpy() - first for name, first in problem.weights.items()}
    outputs = network.eval()(batches[0]).detach()
    return Result(np.array(losses), (outputs.softmax(1) if problem.data.classifies else outputs).numpy(), changes)


def make_reference(network: Network, seed: int, devices: int = 1) -> Reference:
    problem = agreement.make_problem(network.data, network.shapes(), seed)
    exact = run_steps(network, problem, torch.float64, devices)
    rounded = run_steps(network, problem, torch.float32, devices)
    return Reference(seed, problem, exact, agreement.errors(rounded, exact))


def clock(device: str) -> float:
    """In ms, once the device has finished its work."""
    if device != "cpu":
        torch.cuda.synchronize()
    return 1000 * time.perf_counter()


def laid_out(network: Network, inputs: Array, channels_last: bool, device: str) -> torch.Tensor:
    """Moves the network, and returns its input."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d} if channels_last else {}
    layout = layouts.get(inputs.ndim, torch.contiguous_format)
    x = network.prepare(torch.from_numpy(inputs)).to(device).clone(memory_format=layout)
    network.to(device, memory_format=layout)
    return x


def linear_as_convolution(layer: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    """A 1 x 1 convolution over views with their channels last, so nothing is copied."""
    pixels = x.reshape(1, -1, 1, layer.in_features).permute(0, 3, 1, 2)
    y = torch.nn.functional.conv2d(pixels, layer.weight[..., None, None], layer.bias)
    return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], layer.out_features)


def linear_layers(way: str) -> AbstractContextManager[object]:
    """PyTorch gives linear layers to MKL, which has half of oneDNN's speed on AMD's processors with AVX-512.
    A way that has "oneDNN" in its name gives them to oneDNN."""
    return mock.patch.object(torch.nn.Linear, "forward", linear_as_convolution) if "oneDNN" in way else nullcontext()


def ways_for(module: torch.nn.Module) -> list[str]:
    """A single linear layer, at a network's end, takes no time."""
    many = sum(isinstance(layer, torch.nn.Linear) for layer in module.modules()) > 1
    return [way for way in WAYS if many or "oneDNN" not in way]


def time_step(
    network: Network,
    inputs: Array,
    truth: Array,
    way: str,
    slice_size: int,
    steps: int,
    device: str = "cpu",
) -> float:
    """The median ms of a step, after one that warms up. At a rate of 0 each starts, as in `bench`, from the
    first weights. The way has its channels "first" or "last"; any other in WAYS has them last."""
    loss = torch.compile(network.loss, dynamic=False) if "compiled" in way else network.loss
    slices = laid_out(network, inputs, way != "first", device).split(slice_size)
    truths = torch.tensor(truth, device=device).split(slice_size)
    optimizer = network.optimizer(network.parameters(), lr=0.0, weight_decay=agreement.DECAY)
    times = []
    with linear_layers(way):
        for _ in range(steps + 1):
            start = clock(device)
            optimizer.zero_grad()
            for x, y in zip(slices, truths, strict=True):
                (loss(x, y) * (len(x) / len(inputs))).backward()
            optimizer.step()
            times.append(clock(device) - start)
    return statistics.median(times[1:])


def time_layers(
    network: Network, inputs: Array, channels_last: bool, steps: int, device: str
) -> dict[str, tuple[float, float]]:
    """The median ms of each layer's forward and backward pass, each to completion."""
    x = laid_out(network, inputs, channels_last, device)
    medians = {}
    for name, layer in network.named_children():
        forward, backward = [], []
        for _ in range(steps + 1):
            network.zero_grad()
            x.grad = None
            start = clock(device)
            y = layer(x)
            forward.append(clock(device) - start)
            gradient = torch.ones_like(y)
            start = clock(device)
            if y.requires_grad:
                y.backward(gradient)
            backward.append(clock(device) - start)
        medians[name] = (statistics.median(forward[1:]), statistics.median(backward[1:]))
        x = y.detach().requires_grad_(y.requires_grad)
    return medians
