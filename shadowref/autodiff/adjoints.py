"""What the rules in ``expr/*/*/gradient.py`` are written with.

A rule is ``vjp(node, grad)``. ``grad`` is the gradient at the node's result, in its
shape and dtype. It returns the gradient at each operand, or ``None`` for zeros.
"""

import functools
import operator
from collections.abc import Sequence
from typing import TypeAlias

from shadowref.core import DType, Exp, Shape
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator, for_arithmetic

Gradients: TypeAlias = Sequence[Exp | None]


def wide(operand: Exp) -> Exp:
    """Cast a 16-bit float to float32, so that a rule of several steps rounds once."""
    return in_dtype(operand, accumulator(operand.dtype))


def narrowed(grad: Exp, dtype: DType) -> Exp:
    """Cast a gradient to its node's dtype. A fused kernel need not round here."""
    cast = in_dtype(grad, for_arithmetic(dtype))
    if cast is not grad:
        cast._set(_must_round=False)
    return cast


def total(shares: Sequence[Exp]) -> Exp:
    """Add up what several readers hand back to one node."""
    if len(shares) == 1:
        return shares[0]
    return narrowed(functools.reduce(operator.add, map(wide, shares)), shares[0].dtype)


def in_shape(operand: Exp, shape: Shape) -> Exp:
    """Reshape an operand, unless it has that shape already."""
    return operand if operand.shape == shape else operand.reshape(shape)


def sum_to(grad: Exp, shape: Shape) -> Exp:
    """Undo a broadcast from ``shape``: each element gets the sum over its copies."""
    ones = (1,) * (grad.ndim - len(shape))
    axes = [a for a, n in enumerate((*ones, *shape)) if n != grad.shape[a]]
    return in_shape(grad.sum(axes, keepdims=True) if axes else grad, shape)


def sum_to_axis(grad: Exp, axis: int) -> Exp:
    """Sum over all the other axes, as the gradient of a bias is."""
    extent, *after = grad.shape[axis:]
    return in_shape(sum_to(grad, (extent, *[1] * len(after))), (extent,))


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """Return the key that slices one axis."""
    return (*[slice(None)] * axis, slice(start, stop))
