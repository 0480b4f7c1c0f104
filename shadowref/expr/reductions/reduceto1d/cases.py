"""Cases and error bound for the reductions to one axis, each with its scale."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import reduced, summed
from shadowref.casekit.bounds.steps import monotone, scaled_by
from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer
from shadowref.casekit.nodes import Values, terms_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import DType, Exp, Index, Number, Operand, ReducerLike
from shadowref.core.reducers import SUM
from shadowref.expr.reductions.reduce.cases import fold_of
from shadowref.expr.reductions.reduceto1d.reference import (
    ReduceTo1DExp,
    reduce_except_dim,
    sum_rows,
    sumall_except_dim,
)


def _reduce(src: Operand, reducer: ReducerLike, dimkeep: int, scale: Number = 1) -> Exp:
    reduction = reduce_except_dim(src, reducer, dimkeep)
    return reduction if scale == 1 else reduction * scale  # bool * 1 is an integer


def _sumall(src: Operand, dimkeep: int, scale: Number = 1) -> Exp:
    return sumall_except_dim(src, dimkeep) * scale


def _sum_rows(src: Operand, scale: Number = 1) -> Exp:
    return sum_rows(src) * scale


@spec(_reduce, "src", name="reduce_except_dim", conventions=(wrong_starts,))
def draw_reduce(d: Drawer) -> Arguments:
    arguments = _kept_axis(d, windows.reducible(d))
    return {**arguments, "reducer": windows.reducer(d, arguments["src"])}


@spec(_sumall, "src", name="sumall_except_dim")
def draw_sumall(d: Drawer) -> Arguments:
    return _kept_axis(d, NUMBERS)


@spec(_sum_rows, "src", name="sum_rows")
def draw_sum_rows(d: Drawer) -> Arguments:
    src = d.operand("src", (0,), NUMBERS, busy=(-1, 0))
    return {"src": src, "scale": d.scale(src.dtype)}


def _kept_axis(d: Drawer, dtypes: Sequence[DType]) -> Arguments:
    src = d.operand("src", (0,) * d.rank_for("dimkeep"), dtypes)
    dimkeep = d.axis("dimkeep", src.ndim)
    return {"src": src, "dimkeep": dimkeep, "scale": d.scale(src.dtype)}


@bound(ReduceTo1DExp, scales=lambda node: node.scale != 1)
def bound_reduce(node: ReduceTo1DExp, known: Known) -> Bounded:
    src, scale = known[node.src], node.dtype.type(node.scale)
    fold = fold_of(node)
    if node.reducer is SUM:  # scaled before it is rounded
        add_up, least = partial(fold, np.add), partial(fold, np.minimum)
        total = partial(summed, src, add_up, known.rules, least=least)
        return scaled_by(node.scale, node.dtype, known.rules, total)
    result = reduced(src, node.reducer, fold, known.rules)
    return monotone(np.multiply, result, bounded(scale))


@terms_of.register
def _terms(
    node: ReduceTo1DExp, values: Values, index: Index
) -> tuple[Array, Number] | None:
    if node.reducer is not SUM:
        return None
    return values[node.src].take(index[0], node.dimkeep).ravel(), node.scale
