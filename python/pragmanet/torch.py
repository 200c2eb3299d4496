"""PragmaNet's kernels inside PyTorch."""

import warnings
from typing import Any

import torch

from ._importing import (
    INFERENCE,
    TRAINING,
    TRAINING_WITH_INPUT_GRADIENTS,
    Passes,
    channels_first,
    frozen_in,
    is_batch_norm,
    net_from,
)
from ._tracing import drop_rate

__all__ = ["accelerate"]

_KEPT_PLANS = 4


class _Plan:
    """The module as it was traced for one shape of input, with the passes of each mode."""

    def __init__(self, model: torch.nn.Module, x: torch.Tensor, options: dict[str, Any]) -> None:
        self.net = net_from(model, x, "squared_error", options, whole=True)
        assert self.net._origin
        self.tensors, self.output_shape = self.net._facts["tensors"], self.net._origin.output_shape
        self.transposed = {ours: transposed for ours, transposed, _ in self.net._origin.places.values()}
        self.drops = self.net._origin.drops
        self.passes: dict[object, Passes] = {}

    def passes_for(self, model: torch.nn.Module, samples: int, mode: int, needs: tuple[bool, ...]) -> Passes:
        key = (mode, needs if mode != INFERENCE else None)
        if key not in self.passes or self.passes[key].samples < samples:
            self.passes = {
                other: it for other, it in self.passes.items() if mode == INFERENCE or other == (INFERENCE, None)
            }
            self.passes[key] = Passes(self.net, samples, mode, frozen_in(model, self.net) if mode != INFERENCE else [])
        return self.passes[key]

    def forward(self, passes: Passes, x: torch.Tensor, tensors: Any, seed: int) -> torch.Tensor:
        ours = [
            None if tensor is None else (tensor.t() if self.transposed[it["name"]] else tensor).detach().contiguous()
            for it, tensor in zip(self.tensors, tensors, strict=True)
        ]
        return channels_first(passes.forward(ours, x, seed), self.output_shape)


class _Call:
    """A forward pass in training, until its backward pass."""

    def __init__(self, model: torch.nn.Module, plan: _Plan, passes: Passes, tensors: list[Any]) -> None:
        self.plan, self.passes, self.tensors = plan, passes, tensors
        self.token, self.seed = object(), int(torch.randint(2**62, ())) if plan.drops else 0
        self.norms = {name: part for name, part in model.named_modules() if is_batch_norm(part) and part.training}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.passes.holder = self.token
        return self.plan.forward(self.passes, x, self.tensors, self.seed)

    def backward(self, x: torch.Tensor, dy: torch.Tensor, wants_dx: bool) -> list[torch.Tensor | None]:
        """Of x, and of each tensor. If another call has used the passes since, it repeats its own forward pass."""
        if self.passes.holder is not self.token:
            self.forward(x)
        self.passes.holder = None
        results = [
            torch.empty(it["shape"], dtype=torch.float32) if self._wants(it, tensor) else None
            for it, tensor in zip(self.plan.tensors, self.tensors, strict=True)
        ]
        dx = torch.empty(x.numel(), dtype=torch.float32) if wants_dx else None
        self.passes.backward(dy, results, dx)
        gradients = [None if dx is None else channels_first(dx, x.shape[1:])]
        for it, tensor, result in zip(self.plan.tensors, self.tensors, results, strict=True):
            if result is not None and it["kind"] == "statistic":
                self._move_statistic(it["name"], result)
            elif result is not None:
                result = (result.t() if self.plan.transposed[it["name"]] else result).reshape(tensor.shape)
            gradients.append(result if it["kind"] == "trained" else None)
        self.norms = {}
        return gradients

    def _wants(self, it: dict[str, Any], tensor: Any) -> bool:
        if it["kind"] == "statistic":
            return it["name"].rpartition(".")[0] in self.norms
        return it["kind"] == "trained" and bool(tensor.requires_grad)

    def _move_statistic(self, name: str, measured: torch.Tensor) -> None:
        owner, _, statistic = name.rpartition(".")
        norm = self.norms[owner]
        if statistic == "running_mean":
            norm.num_batches_tracked += 1
        share = 1 / float(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
        getattr(norm, statistic).data.lerp_(measured, share)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: _Call, x: torch.Tensor, *tensors: Any) -> torch.Tensor:
        context.own = own
        context.save_for_backward(x, *(it for it in tensors if it is not None and it.requires_grad))
        return own.forward(x).clone()  # Autograd would let nobody change a view in place.

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, dy: torch.Tensor) -> tuple[Any, ...]:
        return None, *context.own.backward(context.saved_tensors[0], dy, context.needs_input_grad[1])


class Accelerated(torch.nn.Module):
    """It has the very parameters, buffers and parts of its model, under the same names."""

    def __init__(self, model: torch.nn.Module, options: dict[str, Any]) -> None:
        super().__init__()
        for name in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "training"):
            self.__dict__[name] = getattr(model, name)
        self.__dict__.update(_model=model, _options=options, _plans={})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    def train(self, mode: bool = True) -> "Accelerated":
        self.training = self._model.train(mode).training
        return self

    def _plan_for(self, x: torch.Tensor, state: dict[str, Any]) -> _Plan:
        """Anything that would change the trace makes a new one."""
        model = self._model
        parts = tuple(
            (
                type(part),
                part.training or not model.training or is_batch_norm(part),
                getattr(part, "p", drop_rate(part)),
            )
            for part in model.modules()
        )
        owners = [part for part in model.modules() if not is_batch_norm(part)]
        constants = tuple((it.data_ptr(), it._version) for part in owners for it in part.buffers(recurse=False))
        key = (
            parts,
            constants,
            x.shape[1:],
            x.requires_grad,
            tuple((it.shape, it.requires_grad) for it in state.values()),
        )
        if key not in self._plans:
            if len(self._plans) == _KEPT_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = _Plan(model, x, self._options)
        plan: _Plan = self._plans[key]
        return plan

    def _why_not(self, x: torch.Tensor, state: dict[str, Any], learns: bool) -> str | None:
        model = self._model
        if any(
            it.device.type != "cpu" or (it.is_floating_point() and it.dtype != torch.float32)
            for it in (x, *state.values())
        ):
            return "its tensors are not all float32 on the CPU"
        if len(x) == 0:
            return "the batch is empty"
        if not model.training and any(part.training for part in model.modules()):
            return "it is in eval mode, but some of its parts are not"
        if not model.training:
            return "it is in eval mode outside torch.no_grad()" if learns else None
        resting = [part for part in model.modules() if is_batch_norm(part) and not part.training]
        if any(parameter.requires_grad for part in resting for parameter in part.parameters()):
            return "a batch norm in eval mode has weights that need gradients"
        return None if x.requires_grad or any(it.requires_grad for it in state.values()) else "nothing in it is trained"

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        model = self._model
        state = model.state_dict(keep_vars=True)
        learns = torch.is_grad_enabled() and (x.requires_grad or any(it.requires_grad for it in state.values()))
        if reason := self._why_not(x, state, learns):
            warnings.warn(f"PyTorch runs this module itself, since {reason}", stacklevel=4)
            return model(x)
        plan = self._plan_for(x, state)
        tensors = [state[it["name"]] if it["name"] in plan.transposed else None for it in plan.tensors]
        mode = INFERENCE if not model.training else TRAINING_WITH_INPUT_GRADIENTS if x.requires_grad else TRAINING
        needs = tuple(part.training for part in model.modules())
        passes = plan.passes_for(model, len(x), mode, needs)
        if mode == INFERENCE:
            return plan.forward(passes, x, tensors, 0)
        own = _Call(model, plan, passes, tensors)
        if learns:
            return _Function.apply(own, x, *tensors)
        y = own.forward(x)
        if own.norms:  # Their statistics come with the backward pass.
            own.backward(x, torch.zeros_like(y), False)
        return y


def accelerate(model: torch.nn.Module, example_input: torch.Tensor, **options: Any) -> torch.nn.Module:
    """A module that shares the model's parameters, and whose forward and backward passes are PragmaNet's.

    Any loss, optimizer and training loop works as before. The options are `on`, `backend`, `precision` and `fuse`.
    """
    fast = Accelerated(model, options)
    fast._plan_for(torch.as_tensor(example_input), model.state_dict(keep_vars=True))
    return fast
