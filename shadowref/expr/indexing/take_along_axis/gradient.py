"""An element gets the sum over the places that took it.

To learn which those are, look up positions in place of values.
"""

import math

import numpy as np

from shadowref.autodiff.adjoints import Gradients, in_shape
from shadowref.core import Exp
from shadowref.expr.indexing.range.reference import range as arange
from shadowref.expr.indexing.take_along_axis.reference import (
    TakeAlongAxisExp,
    take_along_axis,
)
from shadowref.expr.indexing.take_grad.reference import take_grad


def vjp(node: TakeAlongAxisExp, grad: Exp) -> Gradients:
    src, axis = node.src, node.axis
    # The last axes that one index serves whole are added back as rows.
    ranks = range(axis + 1, node.ndim + 1)
    rank = next(n for n in ranks if math.prod(node.index.shape[n:]) == 1)
    rows = math.prod(src.shape[:rank])
    positions = arange(0, rows, dtype=np.int64).reshape(src.shape[:rank])
    index = in_shape(node.index, node.index.shape[:rank])
    taken = take_along_axis(positions, index, axis)
    return [take_grad(taken, grad, rows).reshape(src.shape), None]
