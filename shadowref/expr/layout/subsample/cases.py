"""Cases and error bound for ``subsample``."""

from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.subsample.reference import SubsampleExp, subsample


@spec(subsample, "src", least={"steps": 1})
def draw_subsample(d: Drawer) -> Arguments:
    rank = None if d.pinned("steps") is None else np.size(d.pinned("steps"))
    src = d.operand("src", (0,) * (rank or 0), max_rank=rank)
    steps = tuple(d.choice((2, 1, 1, 3, d.integer(1, n + 1))) for n in src.shape)
    return {"src": src, "steps": d.pin("steps", steps)}


@bound(SubsampleExp)
def bound_subsample(node: SubsampleExp, known: Known) -> Bounded:
    ends = (extent * step for extent, step in zip(node.shape, node.steps, strict=True))
    key: Any = (*map(slice, [0] * node.ndim, ends, node.steps), ...)
    return moved(known[node.src], lambda array: array[key])
