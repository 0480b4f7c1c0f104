"""Cases and error bound for ``cumsum``."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.bounds.steps import cast
from shadowref.casekit.conventions import Mirrored
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import Values, terms_of
from shadowref.casekit.specs import Arguments, Case, Convention, spec
from shadowref.core import Exp, Index
from shadowref.core.indices import with_item
from shadowref.expr.layout.flip.reference import flip
from shadowref.expr.layout.pad_axes.reference import pad_axes
from shadowref.expr.reductions.cumsum.reference import CumsumExp, cumsum


def _exclusive(node: CumsumExp) -> Exp:
    widths = with_item(((0, 0),) * node.ndim, node.axis, (1, 0))
    return pad_axes(node, widths)[(*[slice(None)] * node.axis, slice(-1))]


def _backwards(node: CumsumExp) -> Exp:
    return flip(cumsum(flip(node.src, node.axis), node.axis), node.axis)


def _other_scans(case: Case) -> Iterator[Convention]:
    exclusive = "an exclusive scan: each total leaves out its own element"
    yield exclusive, partial(_exclusive, case.expression)
    backwards = Mirrored(
        "it adds from the far end",
        "it adds from the near end, as the forward pass does",
    )
    yield backwards, partial(_backwards, case.expression)


@spec(cumsum, "src", conventions=(_other_scans,))
def draw_cumsum(d: Drawer) -> Arguments:
    rank, src = d.rank_for("axis"), d.given("src")
    if src is not None:
        src = d.operand("src", (0,) * rank)
        return {"src": src, "axis": d.axis("axis", src.ndim)}
    rank = d.rank(rank)
    axis = d.axis("axis", rank)
    along = -1 if axis is None else axis
    shape = list(d.shape(rank, busy=(along,)))
    # The reference adds anew for each element, so long axes come with few others. It
    # is not run on the very long ones.
    others = [a for a in range(rank) if a != along % rank]
    for other in () if d.scenario.went_long else others:
        excess = math.prod(shape) * shape[along] / (2 * d.options.max_work)
        least = min(shape[other], max(d.options.min_extent, 1))
        shape[other] = max(int(shape[other] / max(excess, 1)), least)
    return {"src": d.array(tuple(shape), d.dtype()), "axis": axis}


@bound(CumsumExp)
def bound_cumsum(node: CumsumExp, known: Known) -> Bounded:
    def running(ufunc: np.ufunc, array: Array) -> Array:
        full = np.broadcast_to(array, node.shape)
        return ufunc.accumulate(full, node.axis, array.dtype)

    terms, least = cast(known[node.src], node.dtype), partial(running, np.minimum)
    return summed(terms, partial(running, np.add), known.rules, least=least)


@terms_of.register
def _terms(node: CumsumExp, values: Values, index: Index) -> tuple[Array, int]:
    so_far = with_item(index, node.axis, slice(index[node.axis] + 1))
    return values[node.src][so_far], 1
