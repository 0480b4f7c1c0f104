"""An update gets the gradient where it landed, unless a later one replaced it."""

import numpy as np

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp, ops
from shadowref.core.building import full
from shadowref.core.indices import with_item
from shadowref.expr.indexing.range.numpys import arange
from shadowref.expr.indexing.scatter.reference import ScatterExp
from shadowref.expr.indexing.take_along_axis.reference import take_along_axis
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to


def vjp(node: ScatterExp, grad: Exp) -> Gradients:
    index, axis, shape = node.index, node.axis, node.updates.shape
    landed = take_along_axis(grad, index, axis)
    if node.adds:
        return [grad, None, landed]
    numbers = arange(shape[axis]).reshape(
        with_item((1,) * index.ndim, axis, shape[axis])
    )
    nobody = full(
        with_item(index.shape, axis, node.shape[axis]), -1, np.dtype(np.int64)
    )
    winners = ScatterExp(nobody, index, broadcast_to(numbers, index.shape), axis)
    has_won = take_along_axis(winners, index, axis) == numbers
    return [ops.where(winners < 0, grad, 0), None, ops.where(has_won, landed, 0)]
