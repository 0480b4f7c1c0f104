"""A factor gets the product of all the others. Dividing by it would fail at 0."""

import math

import numpy as np

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.reductions.cumprod.gradient import products_before
from shadowref.expr.reductions.prod.reference import ProdExp


def vjp(node: ProdExp, grad: Exp) -> Gradients:
    kept = [axis for axis in range(node.src.ndim) if axis not in node.axes]
    moved = (
        wide(node.src).transpose(*kept, *node.axes) if node.src.ndim else wide(node.src)
    )
    rows = moved.reshape(grad.size, math.prod(moved.shape[len(kept) :]))
    others = products_before(rows) * products_before(rows[:, ::-1])[:, ::-1]
    shares = (others * wide(grad).reshape(-1, 1)).reshape(moved.shape)
    return [shares.transpose(np.argsort([*kept, *node.axes]).tolist())]
