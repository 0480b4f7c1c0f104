"""Cases and error bound for ``logsumexp``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exponentials import log_sum
from shadowref.casekit.bounds.rules import finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import is_statistic
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layers.logsumexp.reference import LogSumExpExp, logsumexp


@spec(logsumexp, "src", extents=("N",), axes=layers.classes_axis, common=common.ROWS)
def draw_logsumexp(d: Drawer) -> Arguments:
    return layers.scores_and_axis(d) | {"keepdims": d.pin("keepdims", d.chance(0.3))}


@bound(LogSumExpExp, scales=lambda node: True)
def bound_logsumexp(node: LogSumExpExp, known: Known) -> Bounded:
    row, unit = (
        log_sum(known[node.src], known.rules),
        known.rules.arithmetic(node.dtype).unit,
    )
    value = np.where(np.isinf(row.highest), row.highest, row.highest + row.rest)
    error = np.where(np.isfinite(value), row.error + 2 * unit * finite_size(value), 0)
    wide = bounded(value, error, either_zero=True).unspecified_where(row.doubt)
    return rounded(wide[..., 0], node.dtype, known.rules)


@is_statistic.register
def _is_statistic(node: LogSumExpExp) -> bool:
    return True
