"""The mistakes in a mean that is written as a sum over a number."""

from collections.abc import Iterator
from functools import partial

from shadowref.casekit.conventions import Miscount
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Convention
from shadowref.core import ops
from shadowref.core.reducers import SUM
from shadowref.expr.maps.map.reference import MapExp
from shadowref.expr.maps.scalar.reference import ScalarExp
from shadowref.expr.reductions.reduce.reference import ReduceExp


@slips_of.register
def _miscounts(node: MapExp) -> Iterator[Convention]:
    if node._step is not ops.div:
        return
    total, count = node._operands
    is_sum = isinstance(total, ReduceExp) and total.reducer is SUM
    if is_sum and isinstance(count, ScalarExp):
        for words, step in ("one too many", 1), ("one too few", -1):
            cause = Miscount(f"it divides a sum by {words}, as in n {'-+'[step > 0]} 1")
            yield cause, partial(ops.div, total, float(count.scalar) + step)
