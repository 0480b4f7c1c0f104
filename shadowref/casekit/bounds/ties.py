"""The ways in which a gradient can be routed among tied extremes."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, distance
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.bounds.rules import Rules, finite_size
from shadowref.casekit.bounds.sliding import fold_into, meetings, over_windows, spread
from shadowref.core import Windows
from shadowref.core.dtypes import float_format, is_float

ROUTINGS = {
    "first": "gives all of a window's gradient to the first of the tied extremes",
    "last": "gives all of a window's gradient to the last of the tied extremes",
    "all": "gives a window's whole gradient to every tied extreme",
    "split": "splits a window's gradient evenly among the tied extremes",
}


@dataclass(frozen=True)
class TiedWindows:
    """The windows of a max or min pool, with their values and their gradients."""

    axes: list[Windows]
    src: Array
    peak: Array
    grad: Array
    rules: Rules
    #: The axes along which gradients move. Sums over these are conserved.
    along: tuple[int, ...] = (-2, -1)
    nan_wins: bool = False

    def _tied(self, window: Any, place: Any) -> Array:
        tied = self.src[place] == self.peak[window]
        return np.asarray(tied | np.isnan(self.src[place]) if self.nan_wins else tied)

    def _over_ties(self, ufunc: np.ufunc, values: Array, identity: float) -> Array:
        """Fold, for each window, ``values`` at its tied extremes."""
        out = np.full(self.peak.shape, identity, np.float64)
        for window, place in meetings(self.axes):
            piece = np.where(self._tied(window, place), values[place], identity)
            fold_into(ufunc, out[window], piece)
        return out

    def winners(self) -> Array:
        """Count each window's tied extremes."""
        return self._over_ties(np.add, np.ones(self.src.shape), 0)

    def _handed(self, amounts: Array, chosen: Array | None = None) -> Array:
        """Add ``amounts`` at each tied extreme, or only at the ``chosen`` positions."""
        out, order = np.zeros(self.src.shape, amounts.dtype), self._order()
        for window, place in meetings(self.axes):
            gets = (
                self._tied(window, place)
                if chosen is None
                else order[place] == chosen[window]
            )
            np.add(out[place], amounts[window], out=out[place], where=gets)
        return out

    def _order(self) -> Array:
        return np.arange(self.src.size).reshape(self.src.shape)

    def routed(self, routing: str) -> Array:
        """Return the gradient under one of ``ROUTINGS``."""
        grad = self.grad.astype(np.float64) if is_float(self.grad.dtype) else self.grad
        if routing == "first":
            return self._handed(
                grad, self._over_ties(np.minimum, self._order(), np.inf)
            )
        if routing == "last":
            return self._handed(grad, self._over_ties(np.maximum, self._order(), -1))
        return self._handed(
            grad / np.maximum(self.winners(), 1) if routing == "split" else grad
        )

    def _slack(self) -> Array:
        """Bound the rounding of each element, whichever windows it collects from."""
        dtype = self.grad.dtype
        if not is_float(dtype):
            return np.zeros(self.src.shape)
        arithmetic, size = (
            self.rules.arithmetic(dtype),
            self._handed(finite_size(self.grad)),
        )
        terms = spread(self.axes, np.ones(self.peak.shape)) + 2
        slack = terms * (arithmetic.unit * size + arithmetic.underflow)
        slack += self.rules.ulps(1, size, dtype)
        return np.where(size > float_format(dtype).largest, np.inf, slack * (size > 0))

    def follows(self, routing: str, actual: Array) -> bool:
        """Tell whether ``actual`` is the gradient under one of ``ROUTINGS``."""
        with np.errstate(all="ignore"):
            routed = self.routed(routing)
            return bool(
                (distance(actual.astype(routed.dtype), routed) <= self._slack()).all()
            )

    def allows(self, actual: Array, wrong: Array) -> bool:
        """Tell whether some routing among the ties explains all that is ``wrong``.

        Each element must lie between the least and the most that it could collect, and
        no gradient may be lost or made up, unless every tie gets all of it.
        """
        if any(self.follows(routing, actual) for routing in ROUTINGS):
            return True
        with np.errstate(all="ignore"):
            grad, winners, slack = (
                self.grad.astype(np.float64),
                self.winners(),
                self._slack(),
            )
            if (wrong & ~self._handed(winners > 1)).any():
                return False
            sure = self._handed(np.where(winners == 1, grad, 0))
            contested = np.where(winners > 1, grad, 0)
            low = sure + self._handed(np.minimum(contested, 0)) - slack
            high = sure + self._handed(np.maximum(contested, 0)) + slack
            total = np.where(winners > 0, grad, 0).sum(self.along)
            lost = actual.sum(self.along, np.float64) - total
            if not is_float(actual.dtype):  # sums wrap, so only the total says anything
                exact = np.where(winners > 0, self.grad, 0).sum(
                    self.along, actual.dtype
                )
                return bool((actual.sum(self.along, actual.dtype) == exact).all())
            # Where gradients are infinite or NaN the limits are too, and say nothing.
            inside = (low <= actual) & (actual <= high) | ~np.isfinite(low + high)
            allowed = 2 * slack.sum(self.along)
            kept = (abs(lost) <= allowed) | ~np.isfinite(total + allowed)
            return bool(inside.all() and np.all(kept))


@singledispatch
def tied_windows(node: object, rules: Rules) -> TiedWindows | None:
    """Return the windows by which ``node`` routes a gradient. Such nodes register."""
    return None


def first_maxima(src: Array, axes: list[Windows]) -> Array:
    """Return the flat position of each window's first maximum, or ``src.size``."""
    order = np.arange(src.size).reshape(src.shape)
    peak = over_windows(axes)(np.maximum, src)
    winner = np.full(peak.shape, src.size)  # which a window with no data keeps
    for window, place in meetings(axes):
        tied = (src[place] == peak[window]) | np.isnan(src[place])
        fold_into(np.minimum, winner[window], np.where(tied, order[place], src.size))
    return winner


def to_first_maximum(
    src: Bounded, grad: Bounded, axes: list[Windows], rules: Rules
) -> Bounded:
    """Bound the gradient of a max pool."""
    winners, x = first_maxima(src.value, axes).ravel(), src.value

    def add_up(terms: Array) -> Array:
        return np.bincount(winners, terms.ravel(), x.size + 1)[:-1].reshape(x.shape)

    return summed(grad, add_up, rules).unspecified_where(contested(src, axes, rules))


def contested(src: Bounded, axes: list[Windows], rules: Rules) -> Array | bool:
    """Mark the elements that may or may not win some window."""
    if src.is_exact and not rules.open_ties:
        return False
    fold = over_windows(axes)
    floor = fold(np.maximum, src.low)
    rivals = np.zeros(floor.shape, int)
    for window, place in meetings(axes):
        fold_into(np.add, rivals[window], ~(src.high[place] < floor[window]))
    undecided = (rivals > 1) & (rules.open_ties | (fold(np.maximum, src.error) > 0))
    doubt = np.zeros(src.value.shape, bool)
    for window, place in meetings(axes):
        doubt[place] |= undecided[window] & ~(src.high[place] < floor[window])
    return doubt
