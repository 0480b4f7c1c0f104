"""Cases and error bound for ``avg_pool``."""

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import flipped_flags, mixed_up
from shadowref.casekit.drawing import spatial
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Windows
from shadowref.expr.windows.avg_pool.reference import AvgPoolExp, avg_pool

_SLIPS = (
    flipped_flags("count_include_pad", "ceil_mode"),
    mixed_up("ksize", "stride", "padding", "dilation"),
)


@spec(
    avg_pool,
    "src",
    conventions=_SLIPS,
    settings=("pads",),
    least={"ksize": 1, "stride": 1, "padding": 0, "dilation": 1},
    common=spatial.COMMON_POOLS,
)
def draw_avg_pool(d: Drawer) -> Arguments:
    drawn = spatial.pool_arguments(d, FLOATS)
    return drawn | {"count_include_pad": d.pin("count_include_pad", not d.chance(0.5))}


def _counts(along: Windows, pads: tuple[int, int], include_pad: bool) -> Array:
    before, after = pads if include_pad else (0, 0)
    counted = along._replace(
        extent=along.extent + before + after, before=along.before - before
    )
    return np.asarray((taps.table_of(counted) >= 0).sum(0))


@bound(AvgPoolExp, scales=lambda node: True)
def bound_avg_pool(node: AvgPoolExp, known: Known) -> Bounded:
    axes = zip(node.windows, node.padding, strict=True)
    counts = taps.outer_product(
        [_counts(*axis, node.count_include_pad) for axis in axes]
    )
    return taps.averaged(
        known[node.src], taps.tables_of(node.windows), counts, known.rules
    )
