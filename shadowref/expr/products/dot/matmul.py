"""``matmul``: NumPy's ``@`` at any ranks, as a formula over ``DotExp``."""

import math

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Exp, Operand, Shape
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.layout.reshape.reference import ReshapeExp, reshape
from shadowref.expr.products.dot.reference import DotExp


def matmul(lhs: Operand, rhs: Operand, *, dtype: DTypeLike | None = None) -> Exp:
    r"""Multiply matrices, or stacks of them, as NumPy does. ``lhs @ rhs`` is the same.

    .. math:: out[\ldots, i, j] = \sum_k lhs[\ldots, i, k] \; rhs[\ldots, k, j]

    Parameters
    ----------
    lhs, rhs : Exp or array_like
        The last two axes are the matrices, and the others broadcast. A vector is a row
        on the left and a column on the right, and the result lacks that axis.
    dtype : dtype, optional
        The dtype of the sums and the result, such as ``"int32"`` for operands of int8,
        or ``"float32"`` for bfloat16. It is as if both operands were cast to it.
        An integer dtype is refused for floats, whose fractions it would drop.

    Returns
    -------
    Exp
        Lazy, by default in the promoted dtype.

    Examples
    --------
    >>> sr.matmul(np.ones((5, 1, 2, 3)), np.ones((7, 3, 4))).shape
    (5, 7, 2, 4)
    >>> sr.matmul(np.int8([100, 100]), np.int8([3, 4]), dtype="int32").item()
    700
    """
    call = Call("matmul")
    left, right = call.operand("lhs", lhs, "..., k"), call.operand("rhs", rhs, "..., k")
    are_stacks = left.ndim == right.ndim == 3 and len(left) == len(right)
    if are_stacks or max(left.ndim, right.ndim) <= 2:
        return DotExp(left, right, dtype=dtype)
    rows, terms = left.shape[-2:-1], left.shape[-1]
    inner, *columns = right.shape[-2:]
    shapes = f"lhs has shape {left.shape} and rhs {right.shape}"
    if inner != terms:
        raise call.error(f"{shapes}, so rows of {terms} meet columns of {inner}")
    stacks = [call.shape("shape", factor.shape)[:-2] for factor in (left, right)]
    try:
        stack = np.broadcast_shapes(*stacks)
    except ValueError:
        raise call.error(f"{shapes}, whose stacks do not broadcast") from None
    height, width = math.prod(rows), math.prod(columns)
    if math.prod(right.shape[:-2]) == 1:  # one tall product, as in a dense layer
        tall = (math.prod(stack) * height, terms)
        factors = reshape(left, tall), reshape(right, (terms, width))
    else:
        factors = (
            _stacked(left, stack, height, terms),
            _stacked(right, stack, terms, width),
        )
    return reshape(DotExp(*factors, dtype=dtype), (*stack, *rows, *columns))


def _stacked(factor: Exp, stack: Shape, rows: int, columns: int) -> ReshapeExp:
    """Give a factor one matrix for each place in ``stack``, along one axis."""
    if factor.shape[:-2] != stack:
        matrices = reshape(factor, (*factor.shape[:-2], rows, columns))
        factor = broadcast_to(matrices, (*stack, rows, columns))
    return reshape(factor, (math.prod(stack), rows, columns))
