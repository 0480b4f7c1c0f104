"""The error bound of an extreme's gradient. ``testing.backward`` draws the cases."""

from collections.abc import Iterator

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, selected
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.bounds.sliding import over_windows, spread
from shadowref.casekit.bounds.ties import (
    TiedWindows,
    contested,
    first_maxima,
    tied_windows,
    to_first_maximum,
)
from shadowref.casekit.conventions import overwriting
from shadowref.casekit.nodes import gradient_slips, situations_of, window_situations
from shadowref.casekit.specs import Convention
from shadowref.core import Windows
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp


@bound(ExtremeGradExp)
def bound_extreme_grad(node: ExtremeGradExp, known: Known) -> Bounded:
    src, grad, axes, rules = (
        known[node.src],
        known[node.grad],
        [*node.windows],
        known.rules,
    )
    result = (_shared if node.shared else to_first_maximum)(src, grad, axes, rules)
    if rules.strict:
        return result
    # A kernel may multiply by a mask, and of several NaNs PyTorch takes the last.
    is_odd = ~np.isfinite(grad.value) | (
        over_windows(axes)(np.add, np.isnan(src.value).astype(int)) > 1
    )
    return result.unspecified_where(
        is_odd.any() and spread(axes, is_odd.astype(int)) > 0
    )


def _shared(src: Bounded, grad: Bounded, axes: list[Windows], rules: Rules) -> Bounded:
    fold = over_windows(axes)
    tied = (src.value == fold(np.maximum, src.value)) | np.isnan(src.value)
    count = fold(np.add, tied.astype(np.float64))
    shares = summed(grad, lambda terms: np.where(tied, terms, 0), rules)
    if (count > 1).any():
        split = summed(grad, lambda terms: np.where(tied, terms, 0), rules, 1 / count)
        shares = selected(tied & (count > 1), split, shares)
    return shares.unspecified_where(contested(src, axes, rules))


@tied_windows.register
def _ties(node: ExtremeGradExp, rules: Rules) -> TiedWindows:
    src, grad = expected(node.src, rules).value, expected(node.grad, rules).value
    axes, along = list(node.windows), tuple(range(-len(node.windows), 0))
    peak = over_windows(axes)(np.maximum, src)
    return TiedWindows(axes, src, peak, grad, rules, along, nan_wins=True)


@gradient_slips.register
def _slips(node: ExtremeGradExp) -> Iterator[Convention]:
    if not node.shared and node.grad.size:
        winners = first_maxima(expected(node.src).value, list(node.windows))
        yield from overwriting(node.grad, winners, node.shape)


@situations_of.register
def _situations(node: ExtremeGradExp) -> Iterator[str]:
    return window_situations(() if node.shared else node.windows)
