"""The option ``intermediates``: values that a kernel may round as it passes them on."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.exactness import summands_of
from shadowref.casekit.bounds.rules import Rules, finite_size
from shadowref.casekit.bounds.steps import widened
from shadowref.casekit.nodes import is_statistic
from shadowref.core import Exp, MakeTensorExp, Tensor, dtypes


class StandIn(MakeTensorExp):
    """An operand of a formula. A tensor's slice would be a new leaf, with no error."""


def passed_on(nodes: list[Exp], rules: Rules) -> set[Exp]:
    """Find the nodes that may be rounded: all but a row's statistics, and the inputs.

    A backward kernel may have saved its inputs in the narrow dtype too.
    """
    statistics: set[Exp] = set()
    for node in nodes:
        operands = [
            e for e in node._operands if e._operands or isinstance(e, Tensor | StandIn)
        ]
        if is_statistic(node) or (operands and statistics.issuperset(operands)):
            statistics.add(node)
    # A sum that is only the result, as a weight's gradient is, is no statistic.
    used: set[Exp] = set()
    for node in reversed(nodes):
        if node in used or node not in statistics:
            used.update(statistics.intersection(node._operands))
    return {
        node
        for node in nodes
        if dtypes.is_float(node.dtype)
        and node not in used
        and (not node._only_moves() if node._operands else rules.any_form)
    }


def loosely_rounded(x: Bounded, rules: Rules) -> Bounded:
    """Allow for rounding ``x``, and one part of it, to the dtype of intermediates."""
    assert rules.intermediates is not None
    form, passing = dtypes.float_format(rules.intermediates), rules.passing()
    size, quantum = finite_size(x.value), summands_of(x).quantum
    survives = (size < quantum * 2**form.bits) & (quantum >= passing.floor)
    survives &= (size <= form.largest) & (x.error == 0)
    if survives.all():
        return x
    rounds = ~survives & (np.isfinite(x.value) | (x.error > 0))
    loose = widened(x, lambda size: rounds * passing.error(size), keeps_sign=True)
    return loose.unspecified_where(size + loose.error > passing.largest)
