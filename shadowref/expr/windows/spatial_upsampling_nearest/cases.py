"""Cases and error bound for ``upsampling_nearest``."""

import math

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.windows.spatial_upsampling_nearest.reference import (
    UpSamplingNearestExp,
    upsampling_nearest,
)


@spec(upsampling_nearest, "src")
def draw_upsampling(d: Drawer) -> Arguments:
    src = d.operand("src", (0, 0), busy=(-1, -2))
    most = min(int(math.sqrt(d.reads_left)), 40)
    drawn = d.choice((1, 2, 2, 3, 4, d.integer(1, most)))
    return {"src": src, "scale": d.pin("scale", min(drawn, max(most, 2)))}


@bound(UpSamplingNearestExp)
def bound_upsampling(node: UpSamplingNearestExp, known: Known) -> Bounded:
    n = node.scale
    return moved(known[node.src], lambda array: array.repeat(n, -1).repeat(n, -2))
