"""Cases and error bound for ``reduce_axes``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import Fold, identity, reduced
from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import Values, is_statistic, terms_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Index
from shadowref.core.reducers import SUM
from shadowref.expr.reductions.reduce.reference import ReduceExp, reduce_axes


@spec(reduce_axes, "src", conventions=(wrong_starts,))
def draw_reduce_axes(d: Drawer) -> Arguments:
    pinned = np.ravel(() if d.pinned("axes") is None else d.pinned("axes"))
    rank = max((axis + 1 if axis >= 0 else -axis for axis in pinned), default=0)
    src = d.operand("src", (0,) * rank, windows.reducible(d))
    axes = [a for a in d.shuffled(range(src.ndim)) if d.chance(0.55)]
    return {
        "src": src,
        "reducer": windows.reducer(d, src),
        "axes": d.pin("axes", tuple(d.spelled(axis, src.ndim) for axis in axes)),
        "keepdims": d.pin("keepdims", d.chance(0.3), default=False),
    }


def fold_of(node: ReduceExp) -> Fold:
    """Return the function that reduces an array as ``node`` does its source."""

    def fold(ufunc: np.ufunc, array: Array) -> Array:
        start = identity(ufunc, array.dtype)
        folded = ufunc.reduce(array, node.axes, array.dtype, initial=start)
        return np.reshape(folded, node.shape)

    return fold


@bound(ReduceExp)
def bound_reduce(node: ReduceExp, known: Known) -> Bounded:
    return reduced(known[node.src], node.reducer, fold_of(node), known.rules)


@terms_of.register
def _terms(node: ReduceExp, values: Values, index: Index) -> tuple[Array, int] | None:
    if node.reducer is not SUM:
        return None
    last = range(-len(node.axes), 0)
    rows = np.moveaxis(values[node.src], node.axes, last).reshape(*node.shape, -1)
    return rows[index], 1


@is_statistic.register
def _is_statistic(node: ReduceExp) -> bool:
    return True
