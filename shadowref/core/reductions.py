"""NumPy's reductions, as formulas over the one reduction of a set of axes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from shadowref.core import call, dtypes, late, ops
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import DType, is_float

if TYPE_CHECKING:
    from shadowref.core.exp import Exp


def _axes(function: str, src: Exp, axis: Any) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(src.ndim))
    return call.Call(function).axes("axis", axis, src.ndim)


def _count(src: Exp, axes: tuple[int, ...]) -> int:
    return math.prod(src.shape[axis] for axis in axes)


def _folded(src: Exp, reducer: str, axes: tuple[int, ...], keepdims: bool) -> Exp:
    reduction: Exp = late.reduce_axes(src, reducer, axes, keepdims=keepdims)
    return reduction


def total(src: Exp, axis: Any, keepdims: bool) -> Exp:
    """Carry out ``src.sum``."""
    terms = in_dtype(src, dtypes.of_sum(src.dtype))
    return _folded(terms, "sum", _axes("sum", src, axis), keepdims)


def _float_dtype(src: Exp) -> DType:
    return src.dtype if is_float(src.dtype) else np.dtype(np.float64)


def _wide_mean(src: Exp, axes: tuple[int, ...], keepdims: bool, ddof: Any = 0) -> Exp:
    """Leave a 16-bit result in float32, which holds the total and the count."""
    terms = in_dtype(src, dtypes.accumulator(_float_dtype(src)))
    return ops.div(
        _folded(terms, "sum", axes, keepdims), max(_count(src, axes) - ddof, 0)
    )


def mean(src: Exp, axis: Any, keepdims: bool) -> Exp:
    """Carry out ``src.mean``."""
    return in_dtype(
        _wide_mean(src, _axes("mean", src, axis), keepdims), _float_dtype(src)
    )


def spread(function: str, src: Exp, axis: Any, ddof: Any, keepdims: bool) -> Exp:
    """Carry out ``src.var`` or ``src.std``.

    The mean is taken off first. The mean of squares less the squared mean would be one
    pass, but loses every digit when the data sit far from 0.
    """
    axes, lost = _axes(function, src, axis), call.Call(function).number("ddof", ddof)
    deviations = ops.minus(src, _wide_mean(src, axes, keepdims=True))
    variance = _wide_mean(ops.square(deviations), axes, keepdims, lost)
    if function == "std":
        deviation = ops.differentiated_as("std", ops.sqrt(variance))
        return in_dtype(deviation, _float_dtype(src))
    return in_dtype(variance, _float_dtype(src))


def _refuse_empty(function: str, src: Exp, axes: tuple[int, ...]) -> None:
    if not _count(src, axes):
        raise call.Call(function).error(
            f"there is no answer, because the axes {axes} of {src.shape} are empty"
        )


def extreme(function: str, src: Exp, axis: Any, keepdims: bool) -> Exp:
    """Carry out ``src.max`` or ``src.min``."""
    axes = _axes(function, src, axis)
    _refuse_empty(function, src, axes)
    return _folded(src, "maximum" if function == "max" else "minimum", axes, keepdims)


def truth(function: str, src: Exp, axis: Any, keepdims: bool) -> Exp:
    """Carry out ``src.any`` or ``src.all``: the greatest or the least of its bools."""
    reducer = "maximum" if function == "any" else "minimum"
    return _folded(in_dtype(src, bool), reducer, _axes(function, src, axis), keepdims)


def position(function: str, src: Exp, axis: Any, keepdims: bool) -> Exp:
    """Carry out ``src.argmax`` or ``src.argmin``."""
    if axis is None:
        axes, rows, along = tuple(range(src.ndim)), late.reshape(src, src.size), 0
    else:
        along = call.Call(function).axis("axis", axis, src.ndim)
        axes, rows = (along,), src
    _refuse_empty(function, src, axes)
    reducer = "maximum" if function == "argmax" else "minimum"
    found: Exp = late.reduce_with_axis(rows, reducer, along, return_index=True)
    kept = [1 if a in axes else extent for a, extent in enumerate(src.shape)]
    return late.reshape(found, kept) if keepdims else found
