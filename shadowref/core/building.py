"""Nodes that the planner and ``grad`` build. Both lie below ``expr``."""

from collections.abc import Sequence

import numpy as np

from shadowref.core import late
from shadowref.core.dtypes import BFLOAT16, DType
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


#: The CPU multiplies these without widening them, so many to a 32-bit *word*.
TERMS_PER_WORD = {BFLOAT16: 2, np.dtype(np.int8): 4}


def in_panels(matrix: Exp, per_word: int = 1) -> Exp:
    """Cut a matrix into ``(panels, words, width, per_word)``, filled up with zeros.

    A word holds one column's elements from ``per_word`` neighbouring rows.
    """
    width = min(_PANEL_WIDTH, -(-matrix.shape[1] // VECTOR_WIDTH) * VECTOR_WIDTH)
    whole = _filled_up(_filled_up(matrix, 1, width), 0, per_word)
    words = len(whole) // per_word
    return whole.reshape(words, per_word, -1, width).transpose(2, 0, 3, 1)


def _filled_up(matrix: Exp, axis: int, multiple: int) -> Exp:
    shape = list(matrix.shape)
    shape[axis] = -shape[axis] % multiple
    zeros = [full(tuple(shape), 0, matrix.dtype)] if shape[axis] else []
    return concatenated([matrix, *zeros], axis)
