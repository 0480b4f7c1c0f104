"""Cases and error bound for ``adaptive_avg_pool``."""

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing import common, spatial
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Call
from shadowref.core.spatial import per_axis
from shadowref.expr.windows.adaptive_avg_pool.reference import (
    AdaptiveAvgPoolExp,
    adaptive_avg_pool,
)


@spec(
    adaptive_avg_pool,
    "src",
    least={"output_size": 1},
    common=common.combined(
        common.table("output_size", 1, 2, 7),
        common.table("ndim channels side", (4, 32, 7), (4, 16, 14)),
    ),
)
def draw_adaptive_avg_pool(d: Drawer) -> Arguments:
    src = d.given("src")
    count = spatial.spatial_rank(
        d, "output_size", ndim=None if src is None else src.ndim
    )
    if src is None and d.pinned("ndim") is None:
        d.fixing(ndim=count + 2)
    src = d.operand("src", (1,) * count, FLOATS, busy=tuple(range(-count, 0)))
    sizes = [
        d.choice((1, 2, 3, 7, d.integer(1, n), d.integer(1, n + 2)))
        for n in src.shape[-count:]
    ]
    drawn = d.pin(
        "output_size",
        1
        if d.chance(0.2)
        else [min(m, n + 2) for m, n in zip(sizes, src.shape[-count:], strict=True)],
    )
    return {
        "src": src,
        "output_size": per_axis(Call("pin"), "output_size", drawn, count),
    }


def _table(extent: int, number: int) -> Array:
    """Part i touches position p if they overlap, with the axis extent * number long."""
    i = np.arange(number)
    places = i * extent // number + np.arange(-(-extent // number) + 1)[:, None]
    return np.where(places * number < (i + 1) * extent, places, -1)


@bound(AdaptiveAvgPoolExp, scales=lambda node: True)
def bound_adaptive_avg_pool(node: AdaptiveAvgPoolExp, known: Known) -> Bounded:
    extents = node.src.shape[-len(node.output_size) :]
    tables = list(map(_table, extents, node.output_size))
    counts = taps.outer_product([(table >= 0).sum(0) for table in tables])
    return taps.averaged(known[node.src], tables, counts, known.rules)
