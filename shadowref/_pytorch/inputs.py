"""Strategies for inputs like some examples."""

import bisect
import math
from typing import Any

import numpy as np
import torch

from shadowref._pytorch.layers import dtype_of
from shadowref._pytorch.probing import Extent, Prober
from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.arrays import Arrays, Indices
from shadowref.casekit.drawing.drawer import Drawer

#: Drawn floats reach so many times the largest example, rounded up to a power of two.
_STRETCH = 32
#: They reach at least this far, which is past where ``exp`` overflows in float32.
_LEAST_REACH = 128.0
#: The longest table that is looked for behind an index.
_MOST_ROWS = 2**20
_IGNORED_SHARES = (0, 0.1, 0.5)


class _Labels(Indices):
    """Indices among which some are ``marker``, as a loss's ignored labels are -100."""

    marker: int

    def __repr__(self) -> str:
        return f"{super().__repr__()} with some {self.marker}"

    def drawn_by(self, outer: Drawer) -> Array:
        labels, rng = super().drawn_by(outer), outer.generator()
        is_marked = rng.random(labels.shape) < rng.choice(_IGNORED_SHARES)
        return np.where(is_marked, self.marker, labels).astype(labels.dtype)


def pins_like(prober: Prober, extents: list[Extent], has_reach: bool) -> dict[str, Any]:
    """Return a pin for each input. Whatever is no tensor stays as it is.

    Without ``has_reach``, ``magnitude`` and ``values`` alone limit the floats.
    """
    formulas = {place: one.formula for one in extents for place in one.places}
    pins = dict(prober.examples)
    for name, x in prober.examples.items():
        if not torch.is_tensor(x):
            continue
        shape = [formulas.get((name, axis), n) for axis, n in enumerate(x.shape)]
        if x.dtype == torch.bool or not x.numel():
            pins[name] = Arrays(shape, dtype_of(x), None, None)
        elif x.is_floating_point():
            pins[name] = Arrays(shape, dtype_of(x), *_range_of(prober, name, has_reach))
        else:
            pins[name] = _integers(prober, name, shape, extents)
    return pins


def _integers(prober: Prober, name: str, shape: Any, extents: list[Extent]) -> Indices:
    x, below = prober.examples[name], _limit_of(prober, name, extents)
    least = int(x.min())
    if least < -1 and not _with_all(prober, name, least + 1):
        labels = _Labels(shape, below, 0, False, dtype_of(x))
        labels.marker = least
        return labels
    return Indices(shape, below, min(least, _least(prober, name)), False, dtype_of(x))


def magnitude_for(examples: dict[str, Any]) -> float:
    """Return the largest finite float to draw."""
    floats = [
        x for x in examples.values() if torch.is_tensor(x) and x.is_floating_point()
    ]
    sizes = [x.abs().nan_to_num(0, 0, 0).max().item() for x in floats if x.numel()]
    return _reach(max(sizes, default=0))


def _reach(size: float) -> float:
    return max(_STRETCH * math.exp2(math.ceil(math.log2(size or 1))), _LEAST_REACH)


def _range_of(prober: Prober, name: str, has_reach: bool) -> tuple[Any, Any]:
    """Go beyond the example's range, as far as the reference has results there.

    On ``torch.rand`` alone, a kernel that leaves out its ReLU would pass.
    """
    inputs, x = prober.inputs(), prober.examples[name].double()
    low, high = x.min().item(), x.max().item()
    if not math.isfinite(low + high):  # a mask
        return None, None
    reach = _reach(max(-low, high)) if has_reach else None

    def takes(factor: float) -> bool:
        return prober.is_finite_on(inputs | {name: inputs[name] * factor})

    if not takes(2):
        return low, high
    if low >= 0 and not takes(-1):
        return (0 if takes(0) else low or None), reach
    return reach and -reach, reach


def _with_all(prober: Prober, name: str, number: int, changes: Any = None) -> bool:
    inputs = prober.inputs(changes)
    inputs[name] = torch.full_like(inputs[name], number)
    return prober.results(inputs) is not None


def _least(prober: Prober, name: str) -> int:
    """Go down to 0, unless the example starts at 1, as lengths do."""
    least = int(prober.examples[name].min())
    is_index = not _with_all(prober, name, torch.iinfo(prober.examples[name].dtype).max)
    return 0 if is_index and _with_all(prober, name, 0) else least


def _limit_of(prober: Prober, name: str, extents: list[Extent]) -> int | str:
    """Find the extent that an index must be below, or else the rows of its table."""
    highest = int(prober.examples[name].max())
    for one in sorted(extents, key=lambda one: one.example):
        # With every other extent at its least, it can point only into this one.
        changes = {place: other.least for other in extents for place in other.places}
        extent = max(other.least for other in extents) + 2 * one.step
        extent += -extent % one.step
        changes |= dict.fromkeys(one.places, extent)
        if _with_all(prober, name, extent - 1, changes) and not _with_all(
            prober, name, extent, changes
        ):
            return one.formula
    return _rows_of_table(prober, name, highest)


def _rows_of_table(prober: Prober, name: str, highest: int) -> int:
    """Bisect for the first index that is refused. If none is, keep to the example's."""
    inputs = prober.inputs()

    def shapes_with(index: int) -> Any:
        results = prober.results(inputs | {name: torch.full_like(inputs[name], index)})
        return results and [x.shape for x in results]

    most = min(_MOST_ROWS, torch.iinfo(inputs[name].dtype).max)
    usual = shapes_with(highest)
    # A number that sets a shape, as a count of classes does, must not be made vast.
    if not usual or highest >= most or shapes_with(highest + 1) != usual:
        return highest + 1
    rows = bisect.bisect(range(most), False, highest, key=lambda n: not shapes_with(n))
    return rows if rows < most else highest + 1
