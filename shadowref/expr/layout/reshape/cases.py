"""Cases and error bound for ``reshape``."""

import math

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.reshape.reference import ReshapeExp, reshape


@spec(reshape, "src")
def draw_reshape(d: Drawer) -> Arguments:
    if d.pinned("oshape") is not None and d.given("src") is None:
        oshape = tuple(np.ravel(d.pinned("oshape")).tolist())
        size = math.prod(d.integer(1, 6) if n == -1 else n for n in oshape)
        return {"src": d.fitted("src", d.factors(size, d.rank(1))), "oshape": oshape}
    src = d.operand("src")
    rank = d.integer(0 if src.size == 1 else 1, 4)
    shape = d.shuffled(d.factors(src.size, rank)) if rank else []
    if d.options.shorthand and shape and src.size and d.chance(0.25):
        shape[d.integer(0, rank - 1)] = -1
    return {"src": src, "oshape": d.pin("oshape", tuple(shape))}


@bound(ReshapeExp)
def bound_reshape(node: ReshapeExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: array.reshape(node.shape))
