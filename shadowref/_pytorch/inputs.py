"""Strategies for inputs like some examples."""

import math
from typing import Any

import torch

from shadowref._pytorch.layers import dtype_of
from shadowref._pytorch.probing import Extent, Prober
from shadowref.casekit.drawing.arrays import Arrays, Indices

#: Drawn floats are up to so many times as large as the largest example. That takes
#: normal numbers to where ``exp`` overflows.
_STRETCH = 32


def pins_like(prober: Prober, extents: list[Extent]) -> dict[str, Any]:
    """Return a pin for each input. Whatever is no tensor stays as it is."""
    formulas = {place: one.formula for one in extents for place in one.places}
    pins = dict(prober.examples)
    for name, x in prober.examples.items():
        if not torch.is_tensor(x):
            continue
        shape = [formulas.get((name, axis), n) for axis, n in enumerate(x.shape)]
        if x.dtype == torch.bool or not x.numel():
            pins[name] = Arrays(shape, dtype_of(x), None, None)
        elif x.is_floating_point():
            pins[name] = Arrays(shape, dtype_of(x), *_range_of(prober, name))
        else:
            below = _limit_of(prober, name, extents)
            pins[name] = Indices(
                shape,
                below,
                min(int(x.min()), _least(prober, name)),
                False,
                dtype_of(x),
            )
    return pins


def magnitude_for(examples: dict[str, Any]) -> float:
    """Return the largest finite float to draw."""
    floats = [
        x for x in examples.values() if torch.is_tensor(x) and x.is_floating_point()
    ]
    sizes = [x.abs().nan_to_num(0, 0, 0).max().item() for x in floats if x.numel()]
    return _reach(max(sizes, default=0))


def _reach(size: float) -> float:
    return float(_STRETCH * 2.0 ** math.ceil(math.log2(size or 1)))


def _range_of(prober: Prober, name: str) -> tuple[float | None, float | None]:
    """Go beyond the example's range, as far as the reference has results there.

    On ``torch.rand`` alone, a kernel that leaves out its ReLU would pass.
    """
    inputs, x = prober.inputs(), prober.examples[name].double()
    low, high = x.min().item(), x.max().item()
    if not math.isfinite(low + high):  # a mask
        return None, None
    reach = _reach(max(-low, high))

    def takes(factor: float) -> bool:
        return prober.is_finite_on(inputs | {name: inputs[name] * factor})

    if not takes(2):
        return low, high
    if low >= 0 and not takes(-1):
        return (0 if takes(0) else low or None), reach
    return -reach, reach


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
    """Find the extent that an index must be below, or else keep to the example's."""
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
    return highest + 1
