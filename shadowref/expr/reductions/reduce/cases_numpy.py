"""NumPy's reductions as specs. Each is a formula over ``reduce_with_axis``."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp, Operand, ShapeError, dtypes, ops
from shadowref.core.call import as_exp, in_dtype
from shadowref.core.dtypes import is_float
from shadowref.expr.layout.reshape.reference import reshape
from shadowref.expr.layout.transpose.reference import transpose
from shadowref.expr.maps.typecast.reference import tcast
from shadowref.expr.reductions.reduce_with_axis.reference import reduce_with_axis

Axis: TypeAlias = int | Sequence[int] | None


def _rows(src: Operand, axis: Axis) -> Exp:
    """Merge the axes that are reduced into a last one."""
    x = as_exp(src)
    try:
        gone = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    except (ValueError, OverflowError) as error:
        raise ShapeError(str(error)) from None
    kept = [a for a in range(x.ndim) if a not in gone]
    shape = (*(x.shape[a] for a in kept), math.prod(x.shape[a] for a in gone))
    return reshape(transpose(x, [*kept, *gone]), shape)


def _floats(x: Exp) -> Exp:
    return x if is_float(x.dtype) else tcast(x, np.float64)


def _sum(src: Operand, axis: Axis = None) -> Exp:
    rows = _rows(src, axis)
    dtype = dtypes.of_sum(rows.dtype)
    return reduce_with_axis(in_dtype(rows, dtype), "sum", -1)


def _mean(src: Operand, axis: Axis = None) -> Exp:
    rows = _floats(_rows(src, axis))
    total = reduce_with_axis(in_dtype(rows, dtypes.accumulator(rows.dtype)), "sum", -1)
    return in_dtype(total / rows.shape[-1], rows.dtype)


def _var(src: Operand, axis: Axis = None) -> Exp:
    rows = _floats(_rows(src, axis))
    centred = rows - reshape(_mean(rows, -1), (*rows.shape[:-1], 1))
    return _mean(ops.square(centred), -1)


def _extreme(reducer: str, src: Operand, axis: Axis, *, index: bool = False) -> Exp:
    rows = _rows(src, axis)
    if not rows.shape[-1]:
        raise ShapeError(f"an empty axis has no {reducer}")
    return reduce_with_axis(rows, reducer, -1, return_index=index)


def _max(src: Operand, axis: Axis = None) -> Exp:
    return _extreme("maximum", src, axis)


def _min(src: Operand, axis: Axis = None) -> Exp:
    return _extreme("minimum", src, axis)


def _argmax(src: Operand, axis: int | None = None) -> Exp:
    return _extreme("maximum", src, axis, index=True)


def _draw(least: int, d: Drawer) -> Arguments:
    """Draw a source with at least ``least`` elements on each axis, and one axis."""
    pinned = d.pinned("axis")
    busy = (-1,) if pinned is None else tuple(np.ravel(pinned).tolist())
    rank = max((axis + 1 if axis >= 0 else -axis for axis in busy), default=1)
    src = d.operand("src", (least,) * rank, busy=busy)
    d.require(not least or src.size > 0, "an empty array has no extreme")
    if d.is_pinned("axis"):
        return {"src": src, "axis": pinned}
    longest = max(range(src.ndim), key=src.shape.__getitem__)
    return {"src": src, "axis": longest if d.chance(0.4) else d.axis("axis", src.ndim)}


spec(_sum, "src", name="sum")(partial(_draw, 0))
spec(_mean, "src", name="mean")(partial(_draw, 0))
spec(_var, "src", name="var")(partial(_draw, 0))
spec(_argmax, "src", name="argmax")(partial(_draw, 1))
for _build, _reducer in (_max, "maximum"), (_min, "minimum"):
    _starts = partial(wrong_starts, reducer=_reducer)
    spec(_build, "src", name=_reducer[:3], conventions=(_starts,))(partial(_draw, 1))
