"""NumPy's functions that are only a few steps over a range."""

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Exp, Number, Operand, ops
from shadowref.expr.indexing.range.reference import RangeExp


def arange(
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DTypeLike | None = None,
) -> RangeExp:
    """Count from ``start`` towards ``stop``, or with one number, from 0 towards that.

    It is lazy. As in NumPy, it is int64 if all three numbers are integers, and
    otherwise float64.

    Examples
    --------
    >>> sr.arange(3).numpy()
    array([0, 1, 2])
    """
    call = Call("arange")
    first, end = (0, start) if stop is None else (start, stop)
    named = {"start": first, "stop": end, "step": step}
    first, end, step = numbers = [call.number(name, x) for name, x in named.items()]
    usual = np.int64 if all(isinstance(x, int) for x in numbers) else np.float64
    return RangeExp(first, end, step, dtype=usual if dtype is None else dtype)


def _diagonals(call: Call, src: Operand, k: int) -> tuple[Exp, Exp, int]:
    """Return ``src``, the number of each element's diagonal, and a checked ``k``."""
    source = call.operand("src", src, "..., columns")
    rows, columns = (source.shape[-1], *call.shape("shape", source.shape))[-2:]
    diagonal = min(max(call.integer("k", k), -rows), columns)
    return source, arange(columns) - arange(rows)[:, None], diagonal


def tril(src: Operand, k: int = 0) -> Exp:
    """Keep the lower triangle of each matrix, up to diagonal ``k``, and zero the rest.

    The main diagonal is 0, and those above it are positive.

    Examples
    --------
    >>> sr.tril(np.ones((2, 3), int)).numpy()
    array([[1, 0, 0],
           [1, 1, 0]])
    """
    source, diagonals, last = _diagonals(Call("tril"), src, k)
    return ops.where(diagonals <= last, source, source.dtype.type(0))


def triu(src: Operand, k: int = 0) -> Exp:
    """Keep each matrix's upper triangle, from diagonal ``k`` on: see :func:`tril`."""
    source, diagonals, first = _diagonals(Call("triu"), src, k)
    return ops.where(diagonals >= first, source, source.dtype.type(0))
