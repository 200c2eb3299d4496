"""The caller's arrays as the library takes them: contiguous, channels last, and of bytes or float32."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def numbers(given: Any, name: str) -> Array:
    """A view, wherever that can be."""
    if hasattr(given, "detach"):  # A tensor of PyTorch's. NumPy has no bfloat16.
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() else given
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} is no array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype if array.ndim else type(given).__name__}")
    return array


def packed(array: Array, keep_bytes: bool = True) -> Array:
    with np.errstate(over="ignore"):  # The library refuses what became infinite.
        return np.require(array, np.uint8 if keep_bytes and array.dtype == np.uint8 else np.float32, ["C", "A"])


def _without_ones(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)


def samples(given: Any, name: str, shape: Sequence[int], layout: str | None) -> Array:
    """`shape` is a sample's, with its channels last. `layout` is the model's, which settles any doubt."""
    array, (*sides, channels) = numbers(given, name), shape
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} must have at least one sample")
    found, first = array.shape[1:], (channels, *sides)
    if channels == 1 or math.prod(sides) == 1:  # Both orders are the same in memory.
        if _without_ones(found) in (_without_ones(shape), (math.prod(shape),)):
            return packed(array)
    elif found == first == tuple(shape) and not layout:
        raise ValueError(f"{name} could have its channels first or last; give the model's input a layout")
    elif found == first and layout != "channels_last":
        return packed(np.moveaxis(array, 1, -1))
    elif found == tuple(shape) and layout != "channels_first":
        return packed(array)
    expected = _without_ones(shape) if math.prod(sides) == 1 else shape if layout == "channels_last" else first
    raise ValueError(
        f"{name} has the shape {array.shape}, but the model takes ({', '.join(map(str, ['N', *expected]))})"
    )
