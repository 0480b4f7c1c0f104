"""NumPy's functions that make a new array. Each gives a tensor in memory."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core.call import Call
from shadowref.core.dtypes import Number
from shadowref.core.exp import Operand, Shape
from shadowref.core.symbols import value_of
from shadowref.core.tensor import Tensor


def zeros(
    shape: int | Shape, dtype: DTypeLike = float, *, device: str = "cpu"
) -> Tensor:
    """Make a tensor of zeros. As in NumPy, it is float64 by default.

    Examples
    --------
    >>> sr.zeros(2, "float32")
    Tensor([0., 0.], dtype=float32)
    """
    return Tensor.zeros(shape, dtype, device)


def ones(
    shape: int | Shape, dtype: DTypeLike = float, *, device: str = "cpu"
) -> Tensor:
    """Make a tensor of ones. As in NumPy, it is float64 by default."""
    return Tensor.full(shape, 1, dtype, device)


def full(
    shape: int | Shape,
    fill_value: Number,
    dtype: DTypeLike | None = None,
    *,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor in which every element is one number, by default in its dtype."""
    own = np.asarray(value_of(fill_value)).dtype
    return Tensor.full(shape, fill_value, own if dtype is None else dtype, device)


def zeros_like(src: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """Make zeros with the shape and the device of ``src``, and by default its dtype."""
    return zeros(**_like("zeros_like", src, dtype))


def ones_like(src: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """Do as :func:`zeros_like` does, with ones."""
    return ones(**_like("ones_like", src, dtype))


def full_like(
    src: Operand, fill_value: Number, dtype: DTypeLike | None = None
) -> Tensor:
    """Do as :func:`zeros_like` does, with any number that fits the dtype."""
    return full(fill_value=fill_value, **_like("full_like", src, dtype))


def _like(function: str, src: Operand, dtype: DTypeLike | None) -> dict[str, Any]:
    e = Call(function).as_stored("src", src)
    return {
        "shape": e.shape,
        "dtype": e.dtype if dtype is None else dtype,
        "device": e.device,
    }
