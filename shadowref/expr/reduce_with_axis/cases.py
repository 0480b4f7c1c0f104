"""Cases and error bound for the reductions of one axis."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import reduced
from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core.reducers import MAXIMUM
from shadowref.expr.reduce.cases import fold_of
from shadowref.expr.reduce_with_axis.reference import (
    ReduceWithAxisExp,
    reduce_keepdim,
    reduce_with_axis,
)


def _draw(d: Drawer) -> Arguments:
    least = (int(bool(d.pinned("return_index"))),) * d.rank_for("axis")
    src = d.operand("src", least, windows.reducible(d))
    longest = max(range(src.ndim), key=src.shape.__getitem__)
    axis = d.pin("axis", longest) if d.chance(0.4) else d.axis("axis", src.ndim)
    reducer = windows.reducer(d, src)
    if d.pinned("return_index") and d.pinned("reducer") is None:
        reducer = d.choice(("maximum", "minimum"))
    possible = reducer != "sum" and src.shape[axis] > 0
    return_index = d.pin("return_index", possible and d.chance(0.5), default=False)
    return {"src": src, "reducer": reducer, "axis": axis, "return_index": return_index}


draw_reduce_with_axis = spec(reduce_with_axis, "src", conventions=(wrong_starts,))(
    _draw
)
draw_reduce_keepdim = spec(reduce_keepdim, "src", conventions=(wrong_starts,))(_draw)


@bound(ReduceWithAxisExp)
def bound_reduce(node: ReduceWithAxisExp, known: Known) -> Bounded:
    src = known[node.src]
    if not node.return_index:
        return reduced(src, node.reducer, fold_of(node), known.rules)
    largest = node.reducer is MAXIMUM
    first = (np.argmax if largest else np.argmin)(src.value, node.axis, keepdims=True)
    result = bounded(first.astype(np.int64).reshape(node.shape))
    if src.is_exact:
        return result
    # The winner is in doubt if another element's range reaches into its own.
    if largest:
        rivals = src.high >= np.take_along_axis(src.low, first, node.axis)
    else:
        rivals = src.low <= np.take_along_axis(src.high, first, node.axis)
    close = (rivals.sum(node.axis) > 1) & (rivals & (src.error > 0)).any(node.axis)
    doubt = close | src.unbounded.any(node.axis)
    return result.unspecified_where(np.reshape(doubt, node.shape))
