"""From a PyTorch module to a net, through ONNX."""

import copy
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from ._native import Error, call, free_with, options_from
from ._net import Net, Origin
from ._tracing import record, trace

INFERENCE, TRAINING, TRAINING_WITH_INPUT_GRADIENTS = range(3)


def address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else int(tensor.data_ptr())


def channels_last(batch: torch.Tensor) -> torch.Tensor:
    return (batch.movedim(1, -1) if batch.ndim > 2 else batch).detach().float().contiguous()


def channels_first(flat: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """`shape` is a sample's."""
    return flat.view(-1, *shape[1:], *shape[:1]).movedim(-1, 1) if len(shape) > 1 else flat.view(-1, *shape)


class Passes:
    """A net's forward and backward pass. Lists follow its tensors."""

    def __init__(self, net: Net, samples: int, mode: int, frozen: Sequence[str] = ()) -> None:
        self.handle = net._call("passes", samples=samples, mode=mode, options=options_from({"freeze": list(frozen)}))
        free_with(self, "passes", self.handle)
        self.samples, self.outputs = samples, int(np.prod(net._facts["output_shape"]))
        self.holder: object = None  # Whose activations they have.

    def forward(self, tensors: Sequence[torch.Tensor | None], x: torch.Tensor, seed: int) -> torch.Tensor:
        x, y = channels_last(x), torch.empty(len(x), self.outputs, dtype=torch.float32)
        arrays = {"tensors": list(map(address, tensors)), "x": address(x), "y": address(y)}
        call("forward", passes=self.handle, samples=len(x), seed=seed, **arrays)
        return y

    def backward(self, dy: torch.Tensor, gradients: Sequence[torch.Tensor | None], dx: torch.Tensor | None) -> None:
        dy = channels_last(dy)
        call("backward", passes=self.handle, dy=address(dy), gradients=list(map(address, gradients)), dx=address(dx))


def is_batch_norm(part: torch.nn.Module) -> bool:
    return isinstance(part, torch.nn.modules.batchnorm._BatchNorm)


class GradientWatch(torch.overrides.TorchFunctionMode):
    """Refuses what changes a gradient without changing a value, since a trace would lose it."""

    def __torch_function__(self, function: Any, _: Any, arguments: Sequence[Any] = (), keywords: Any = None) -> Any:
        result, name = function(*arguments, **(keywords or {})), getattr(function, "__name__", "")
        given = [
            it for argument in arguments for it in (argument if isinstance(argument, list | tuple) else [argument])
        ]
        if (
            not isinstance(result, torch.Tensor)
            or not result.is_floating_point()
            or re.search("^new_|_like$|^type_as$|^to$", name)
        ):
            return result
        if any(isinstance(it, torch.Tensor) and it.requires_grad for it in given):
            if not result.requires_grad or not torch.is_grad_enabled():
                raise Error(
                    "the module changes a gradient by detach(), no_grad() or an autograd.Function, "
                    "which we can't follow; to freeze a part, call its requires_grad_(False)"
                )
            if name == "embedding" and (keywords.get("padding_idx") is not None or keywords.get("scale_grad_by_freq")):
                raise Error("an embedding that is trained can have no padding_idx or scale_grad_by_freq")
        return result


def marked_copy(model: torch.nn.Module) -> torch.nn.Module:
    """With some noise on its parameters. So none is taken for a plain 0 or 1, and each shows how it was stored."""
    twin, noise = copy.deepcopy(model).cpu().float(), torch.Generator().manual_seed(0)
    for parameter in twin.parameters():
        parameter.data += 0.01 * torch.rand(parameter.shape, generator=noise)
    return twin if model.training else twin.train()


def places_in(net: Net, twin: torch.nn.Module) -> dict[str, tuple[str, bool, tuple[int, ...]]]:
    """As an Origin has them. A tensor may have several names in the module."""
    state, weights, found = twin.state_dict(keep_vars=True), net.weights, {}
    for tensor in net._facts["tensors"]:
        name = tensor["name"]
        own, ours = state.get(name), weights[name].ravel()
        views = [] if own is None else [own.detach().numpy(), own.detach().numpy().T]
        same = [np.array_equal(view.ravel(), ours) for view in views]
        if any(same):
            found[id(own)] = (name, not same[0], views[0].shape)
        elif tensor["kind"] != "constant":
            raise Error(
                f"the layer {tensor['layer']} shares its weights, or computes them from others, as nn.LSTM does"
            )
    return {name: found[id(own)] for name, own in state.items() if id(own) in found}


def require_same_outputs(net: Net, x: torch.Tensor, expected: torch.Tensor) -> None:
    """A trace misses whatever the module does outside PyTorch. A last softmax or sigmoid has become the loss."""
    scores = Passes(net, len(x), INFERENCE).forward([None] * len(net.weights), x, 0)
    found, bound = channels_first(scores, expected.shape[1:]), 1e-3 * float(expected.abs().max()) + 1e-6
    candidates = [
        found,
        found.sigmoid(),
        *(it for axis in {-1, min(found.ndim - 1, 1)} for it in (found.softmax(axis), found.log_softmax(axis))),
    ]
    if "precision" not in net._placement and all((it - expected).abs().max() > bound for it in candidates):
        raise Error("the traced module gives other outputs than the module itself does")


def frozen_in(model: torch.nn.Module, net: Net) -> list[str]:
    """Our names for the tensors that need no gradient, and for the batch norms that rest in a training module."""
    state, layers = model.state_dict(keep_vars=True), {it["name"]: it for it in net._facts["tensors"]}
    frozen = [name for name, it in layers.items() if it["kind"] == "trained" and not state[name].requires_grad]
    for name, part in model.named_modules():
        if is_batch_norm(part) and model.training and not part.training and f"{name}.running_mean" in layers:
            if any(parameter.requires_grad for parameter in part.parameters()):
                raise Error(f"{name} is in eval mode, so its weights can't be trained; call its requires_grad_(False)")
            frozen.append(layers[f"{name}.running_mean"]["layer"])
    return frozen


def net_from(model: Any, example: Any, loss: str | None, options: Mapping[str, Any], whole: bool = False) -> Net:
    """With `whole`, even a last softmax stays a layer."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    x = torch.as_tensor(example).detach().cpu()
    if x.ndim < 2 or len(x) == 0:
        raise ValueError(f"example_input must be a batch of samples, but has the shape {tuple(x.shape)}")
    tokens = any(isinstance(part, torch.nn.Embedding) for part in model.modules()) and not x.is_floating_point()
    x = torch.cat([x[:1], x[-1:]]).to(torch.int64 if tokens else torch.float32)
    with torch.random.fork_rng(devices=[]):
        twin = marked_copy(model)
        watched, probe = marked_copy(model), x.clone().requires_grad_(bool(getattr(example, "requires_grad", False)))
        with torch.enable_grad(), GradientWatch():
            watched(probe)
        proto = trace(twin, x)
        with torch.no_grad():
            expected = copy.deepcopy(model).cpu().float().eval()(x)
    if not isinstance(expected, torch.Tensor):
        raise TypeError(f"model must return one tensor, not a {type(expected).__name__}")
    if whole:
        proto.graph.node.append(onnx.helper.make_node("Identity", ["output"], ["whole output"]))
        proto.graph.output[0].name = "whole output"
    as_it_is = {"mean": 0, "deviation": 1, "scale": {"kind": "fixed", "divisor": 1}}
    record(proto, {"layout": "channels_first", "preprocessing": json.dumps(as_it_is), "loss": loss})
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := Path(folder, f"{type(model).__name__}.onnx"))
        try:
            net = Net("from_model", path, options)
        except Error as error:
            raise Error(re.sub(rf"{re.escape(folder)}/|\.onnx\b", "", str(error))) from None
    state, places = model.state_dict(), places_in(net, twin)
    others = {name: state[name].cpu().numpy().copy() for name in state.keys() - places.keys()}
    drops = any(node.op_type == "Dropout" for node in proto.graph.node)
    net._origin = Origin(places, others, [] if whole else frozen_in(model, net), tuple(expected.shape[1:]), drops)
    net.load_state_dict(state)
    require_same_outputs(net, x, expected)
    return net
