"""Catching a long mean or variance that divides by ``n + 1`` or ``n - 1``.

From a few thousand terms on, the worst case of rounding is larger than that mistake. On
random data, though, rounding errs far less, and does not land on that very result.
"""

from dataclasses import replace

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, distance, is_narrow
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.conventions import Miscount
from shadowref.casekit.nodes import slips_of
from shadowref.core import Exp, Tensor
from shadowref.core.dtypes import is_float
from shadowref.core.graph import postorder, replaced

#: With fewer terms, the bound itself shows the mistake.
_LONG = 1024
#: A result that uses less of its bound than this is not looked into.
_SUSPICIOUS_SHARE = 0.02
#: The result must be this many times nearer to the mistake than to the right value.
_NEARER = 16


def miscount(
    actual: Array, bound: Bounded, root: Exp, rules: Rules
) -> tuple[str, Bounded] | None:
    """Return the mistake that ``actual`` shows, and a bound that it fails, if any."""
    if not is_float(bound.dtype) or is_narrow(bound.dtype) or rules.is_coarse:
        return None
    nodes = postorder(root)
    data = [e for e in nodes if isinstance(e, Tensor) and e.size >= _LONG]
    with np.errstate(all="ignore"):
        error = distance(actual, bound.value)
        if not (data and (error > _SUSPICIOUS_SHARE * bound.error).any()):
            return None
        slips = [(node, *slip) for node in nodes for slip in slips_of(node)]
        slips = [slip for slip in slips if isinstance(slip[1], Miscount)]
        if not (slips and all(_is_random(leaf.numpy()) for leaf in data)):
            return None
        rules = replace(rules, statistical=True)
        tight = expected(root, rules)
        wrong = tight.wrong(actual)
        for node, cause, build in slips if wrong.any() else ():
            other = expected(replaced(root, {node: build()}), rules)
            nearness = error[wrong] / distance(actual, other.value)[wrong]
            if np.median(nearness) > _NEARER and not other.wrong(actual).any():
                return cause, tight
    return None


def _is_random(array: Array) -> bool:
    """Tell data whose rounding errors are independent: neither tied nor clustered."""
    values = array.astype(np.float64)
    is_spread = 4 * values.std() > abs(values.mean())
    return bool(is_spread and 2 * np.unique(values).size > values.size)
