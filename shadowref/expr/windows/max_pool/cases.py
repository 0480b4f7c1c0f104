"""Cases and error bound for ``max_pool``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import extreme
from shadowref.casekit.conventions import flipped_flags, mixed_up, wrong_starts
from shadowref.casekit.drawing import spatial
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Drawer
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.expr.layout.pad_axes.reference import pad_axes
from shadowref.expr.windows.max_pool.reference import MaxPoolExp, Pooled, max_pool


def _padding_wins(case: Case) -> Iterator[Convention]:
    node = case.expression
    widths = ((0, 0),) * (node.ndim - len(node.padding)) + node.padding
    padded = pad_axes(node.src, widths)
    yield "its padding counts as 0", partial(rebuilt, case, src=padded, padding=0)
    yield from wrong_starts(case, "maximum")


_SLIPS = (
    _padding_wins,
    flipped_flags("ceil_mode"),
    mixed_up("ksize", "stride", "padding", "dilation"),
)


@spec(
    max_pool,
    "src",
    conventions=_SLIPS,
    settings=("pads",),
    least={"ksize": 1, "stride": 1, "padding": 0, "dilation": 1},
    common=spatial.COMMON_POOLS,
)
def draw_max_pool(d: Drawer) -> Arguments:
    return spatial.pool_arguments(d, ANY_DTYPE)


@bound(MaxPoolExp)
def bound_max_pool(node: MaxPoolExp, known: Known) -> Bounded:
    fold = partial(taps.fold_tables, taps.tables_of(node.windows))
    return extreme(known[node.src], np.maximum, fold)


@situations_of.register
def _situations(node: Pooled) -> Iterator[str]:
    return window_situations(node.windows)
