"""Cases and error bound for ``take_along_axis``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.drawing.drawer import INTEGERS, Data, Drawer
from shadowref.casekit.drawing.indices import fewest_choices, indices
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Shape
from shadowref.core.indices import with_item
from shadowref.expr.indexing.take_along_axis.reference import (
    TakeAlongAxisExp,
    take_along_axis,
)


@spec(take_along_axis, "src")
def draw_take_along_axis(d: Drawer) -> Arguments:
    index = d.given("index")
    if index is not None and d.given("src") is None:
        axis = d.axis("axis", index.ndim)
        (extent,) = d.shape(1, (fewest_choices(d, "index"),))
        shape = with_item(index.shape, axis % index.ndim, extent)
        return {"src": d.array(shape, d.dtype()), "index": index, "axis": axis}
    src = d.operand("src", (1,) * d.rank_for("axis"))
    axis = d.axis("axis", src.ndim)
    d.require(src.shape[axis] > 0, "there is nothing to take")
    if index is None:
        index = _index(d, src.shape, axis % src.ndim)
    return {"src": src, "index": index, "axis": axis}


def _index(d: Drawer, src_shape: Shape, axis: int) -> Data:
    """With ``shorthand`` it may broadcast, and count from the end."""
    extent, shape = src_shape[axis], list(src_shape)
    (shape[axis],) = d.extents(1, int(np.prod(with_item(src_shape, axis, 1))))
    for other in range(len(shape)) if d.options.shorthand else ():
        if other != axis and d.chance(0.4):
            shape[other] = 1 if shape[other] > 1 else 2 * shape[other]
    dtype = d.choice((np.dtype(np.int64),) * 8 + INTEGERS)
    index = np.asarray(indices(d, "index", tuple(shape), extent, dtype))
    if not (d.options.shorthand and -extent >= np.iinfo(dtype).min and d.chance(0.5)):
        return index
    from_the_end = d.generator().random(index.shape) < 0.5
    return d.laid_out((index.astype(np.int64) - extent * from_the_end).astype(dtype))


@bound(TakeAlongAxisExp)
def bound_take_along_axis(node: TakeAlongAxisExp, known: Known) -> Bounded:
    extent = node.src.shape[node.axis]
    index = positions(known[node.index], extent, node._lowest_index)
    return moved(known[node.src], lambda x: np.take_along_axis(x, index, node.axis))
