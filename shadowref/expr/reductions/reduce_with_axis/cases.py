"""Cases and error bound for the reductions of one axis."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.choices import among
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import reduced
from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core.reducers import MAXIMUM
from shadowref.expr.reductions.reduce.cases import fold_of
from shadowref.expr.reductions.reduce_with_axis.reference import (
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
    if src.is_exact and not known.rules.open_ties:
        return result
    # A rival may win if its range reaches past the near end of every other's.
    if largest:
        rivals = src.high >= src.low.max(node.axis, keepdims=True)
    else:
        rivals = src.low <= src.high.min(node.axis, keepdims=True)
    is_open = (rivals & (src.error > 0)).any(node.axis, keepdims=True)
    rivals &= is_open | known.rules.open_ties
    rivals |= src.unbounded.any(node.axis, keepdims=True)
    np.put_along_axis(rivals, first, True, node.axis)
    return among(result, rivals, node.axis)
