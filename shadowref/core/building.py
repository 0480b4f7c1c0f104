"""Nodes that the planner and ``grad`` build. Both lie below ``expr``."""

from collections.abc import Sequence

from shadowref.core import late
from shadowref.core.dtypes import DType
from shadowref.core.exp import Exp, Shape


def full(shape: Shape, value: float, dtype: DType) -> Exp:
    """Return an array of one value, which takes no memory and fits any device."""
    array: Exp = late.broadcast_to(late.ScalarExp(value, dtype), shape)
    return array


def concatenated(parts: Sequence[Exp], axis: int) -> Exp:
    """Join some parts, or return the only one."""
    return parts[0] if len(parts) == 1 else late.concatenate(parts, axis)


#: The columns of a panel, and of the widest vector.
_PANEL_WIDTH, VECTOR_WIDTH = 64, 16


def in_panels(matrix: Exp) -> Exp:
    """Cut a matrix into ``(panels, rows, width)``. Zeros fill up the last panel."""
    rows, columns = matrix.shape
    width = min(_PANEL_WIDTH, -(-columns // VECTOR_WIDTH) * VECTOR_WIDTH)
    if columns % width:
        zeros = full((rows, -columns % width), 0, matrix.dtype)
        matrix = concatenated([matrix, zeros], 1)
    return matrix.reshape(rows, -1, width).transpose(1, 0, 2)
