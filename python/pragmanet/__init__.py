"""Trains convolutional networks, and PyTorch modules, on PragmaNet's kernels."""

import importlib
from typing import Any

from ._history import History
from ._native import Error, call
from ._net import Net, load

__all__ = ["Error", "History", "Net", "from_torch", "load"]


def from_torch(model: Any, example_input: Any, *, loss: str | None = None, **options: Any) -> Net:
    """A net with a copy of a PyTorch module's layers and weights. `example_input` is a batch that it takes.

    `loss` is "softmax", "binary_cross_entropy", "segmentation", "squared_error" or "absolute_error". By default it is
    the first if the module gives a row of scores. The options are those of `load`.
    """
    from ._importing import net_from

    return net_from(model, example_input, loss, options)


def __getattr__(name: str) -> Any:
    """PyTorch and the library are loaded only when they are needed."""
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    if name == "__version__":
        return call("version")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
