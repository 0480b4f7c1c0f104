"""The gradient of a maximum over windows, or over whole axes."""

import itertools
import math
from collections.abc import Sequence

from shadowref.core import Call, Exp, Index, Reducer, Scalar, Windows
from shadowref.core.families import CompositeExp
from shadowref.core.indices import indices_in
from shadowref.core.layers import remembered
from shadowref.core.reducers import MAXIMUM, exact_sum


class ExtremeGradExp(CompositeExp):
    """Hands each window's element of ``grad`` to the greatest of ``src`` under it.

    ``windows`` lie on the last axes. Among ties, the first in row-major order takes
    all, as in a pool. With ``shared`` they split it evenly, as in ``e.max()``, and
    each window must then be whole axes. NaN counts as the greatest.
    """

    _function = "extreme_grad"
    _operand_names = ("src", "grad")
    _parameter_names = ("windows", "shared")

    def __init__(
        self, src: Exp, grad: Exp, windows: Sequence[Windows], *, shared: bool = False
    ) -> None:
        self.src, self.grad = src, grad
        self.windows, self.shared = tuple(windows), shared
        super().__init__(src.shape, src.dtype)

    def _at(self, index: Index) -> Scalar:
        outer, place = index[: -len(self.windows)], index[-len(self.windows) :]
        each = [list(w.meetings(i)) for w, i in zip(self.windows, place, strict=True)]
        shares = []
        for meeting in itertools.product(*each):
            window = (*outer, *(i for i, _ in meeting))
            if index in (winners := self._winners(*window)):
                shares.append(float(self.grad.at(*window)) / len(winners))
        return exact_sum(shares)

    @remembered
    def _winners(self, *window: int) -> set[Index]:
        outer, at = window[: -len(self.windows)], window[-len(self.windows) :]
        box = [along.reads(i) for along, i in zip(self.windows, at, strict=True)]
        values = {(*outer, *p): self.src.at(*outer, *p) for p in indices_in(box)}
        greatest = MAXIMUM.reduce(values.values(), self.dtype)
        tied = [place for place, x in values.items() if x == greatest or math.isnan(x)]
        return set(tied if self.shared else tied[:1])

    def _fan_in(self) -> list[float]:
        covering = math.prod(along.overlap for along in self.windows)
        taps = math.prod(min(along.size, along.extent) for along in self.windows)
        return [covering * taps, covering]


def to_the_extreme(
    src: Exp, grad: Exp, reducer: Reducer, windows: Sequence[Windows], **options: bool
) -> Exp:
    """Return the gradient of a maximum or a minimum. Refuse a user's reducer."""
    Call("grad").reducer_with_gradient(reducer, src.dtype)
    return ExtremeGradExp(src if reducer is MAXIMUM else -src, grad, windows, **options)
