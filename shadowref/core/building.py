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
