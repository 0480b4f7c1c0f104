"""Cases and error bound for ``unpool``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.bounds.sliding import meetings, spread
from shadowref.casekit.bounds.steps import may_be_equal
from shadowref.casekit.bounds.ties import TiedWindows, tied_windows
from shadowref.casekit.conventions import mixed_up
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import NUMBERS, Data, Drawer, dtype_of
from shadowref.casekit.nodes import gradient_slips, situations_of, window_situations
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core import Exp, Windows
from shadowref.core.reducers import SUM
from shadowref.expr.windows.avg_pool.gradient import spread_by_filter
from shadowref.expr.windows.spatial_pool.reference import pool
from shadowref.expr.windows.spatial_unpool.reference import UnPoolingExp, unpool


@spec(
    unpool,
    "data_src",
    "data_pooled",
    "grad_pooled",
    settings=("pshape",),
    conventions=(mixed_up("ksize", "kstride"),),
    least={"ksize": 1, "kstride": 1},
    derived=("data_pooled",),
    common=windows.COMMON_POOLS,
)
def draw_unpool(d: Drawer) -> Arguments:
    grad, least = d.given("grad_pooled"), d.pair("ksize", 1)
    if grad is None or d.given("data_src") is not None:
        src = d.operand("data_src", least, NUMBERS, busy=(-1, -2))
    else:
        src = d.fitted("data_src", grad.shape[:-2] + d.shape(2, least), dtype_of(grad))
    reducer, window = windows.reducer(d, src), windows.pool_windows(d, src)
    pshape = windows.pooled_shape(d, src, **window)
    if grad is not None:
        pshape = grad.shape[-2], grad.shape[-1]
    pooled = forward_result(d, src, pool(src, reducer, **window, pshape=pshape))
    return {
        "data_src": src,
        "data_pooled": pooled,
        "grad_pooled": d.fitted("grad_pooled", pooled.shape, dtype_of(src)),
        "reducer": reducer,
        **window,
    }


def forward_result(d: Drawer, src: Data, pooled: Exp) -> Data:
    """Return ``data_pooled``, which is lazy only if ``src`` is."""
    drawn = pooled if isinstance(src, Exp) else d.laid_out(expected(pooled).value)
    return d.pin("data_pooled", drawn)


def _windows(node: UnPoolingExp) -> list[Windows]:
    return [
        Windows(node.shape[-2], node.ksize_y, node.kstride_y, 0, node.pshape_y),
        Windows(node.shape[-1], node.ksize_x, node.kstride_x, 0, node.pshape_x),
    ]


@bound(UnPoolingExp, core_axes=2)
def bound_unpool(node: UnPoolingExp, known: Known) -> Bounded:
    return unpooled(node, _windows(node), known)


@situations_of.register
def _situations(node: UnPoolingExp) -> Iterator[str]:
    return window_situations(_windows(node))


@tied_windows.register
def _ties(node: UnPoolingExp, rules: Rules) -> TiedWindows | None:
    return unpool_ties(node, _windows(node), rules, along=(-2, -1))


def unpool_ties(
    node: Any, axes: list[Windows], rules: Rules, along: tuple[int, ...]
) -> TiedWindows | None:
    """Return a max or min unpool's windows. Gradients move on the axes ``along``."""
    if node.reducer is SUM or not node.data_pooled.size:
        return None
    operands = node.data_src, node.data_pooled, node.grad_pooled
    src, peak, grad = (expected(operand, rules).value for operand in operands)
    return TiedWindows(axes, src, peak, grad, rules, along)


def unpooled(node: Any, axes: list[Windows], known: Known) -> Bounded:
    """Bound the gradient of a pool whose windows lie on the last axes."""
    grad = known[node.grad_pooled]
    if node.reducer is SUM:
        return summed(grad, partial(spread, axes), known.rules)
    return routed(
        known[node.data_src], known[node.data_pooled], grad, axes, known.rules
    )


def routed(
    src: Bounded, pooled: Bounded, grad: Bounded, axes: list[Windows], rules: Rules
) -> Bounded:
    """Give each window's gradient to every element that equals its extreme."""

    def add_up(terms: Array) -> Array:
        out = np.zeros(src.value.shape, terms.dtype)
        for window, place in meetings(axes):
            won = src.value[place] == pooled.value[window]
            np.add(out[place], terms[window], out=out[place], where=won)
        return out

    doubt = np.zeros(src.value.shape, bool)
    if not (src.is_exact and pooled.is_exact):
        for window, place in meetings(axes):
            doubt[place] |= may_be_equal(src[place], pooled[window])
    return summed(grad, add_up, rules).unspecified_where(doubt)


@gradient_slips.register
def _gradient_slips(node: UnPoolingExp) -> Iterator[Convention]:
    if node.reducer is SUM and node.grad_pooled.size:
        same = spread_by_filter(
            node.grad_pooled, [w.clamped() for w in node._windows()]
        )
        for cause, build in gradient_slips(same._operands[0]):
            yield cause, partial(lambda wrong: wrong().reshape(node.shape), build)
