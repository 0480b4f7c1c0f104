"""Drawing the named extents that the pins of a case share."""

import math
from typing import Any

from shadowref.casekit.drawing.arrays import Indices, Shaped
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.formulas import Axis, Formula, extent_of, names_in
from shadowref.casekit.drawing.shapes import draw_shared_extents
from shadowref.casekit.specs import Arguments


def shapes_in(pins: Arguments) -> list[tuple[Axis, ...]]:
    """List the pins' shapes. The limit of some indices counts as one too."""
    shapes = [pin.axes for pin in pins.values() if isinstance(pin, Shaped)]
    return shapes + [(pin.below,) for pin in _indices(pins) if names_in(pin.below)]


def entangled(pins: Arguments) -> set[str]:
    """Name the extents that more depends on than the axes which bear that name."""
    axes = [axis for shape in shapes_in(pins) for axis in shape]
    axes = [axis for axis in axes if isinstance(axis, Formula)]
    axes += [pin.below for pin in _indices(pins)]
    return {name for axis in axes for name in names_in(axis)}


def draw_extents(d: Drawer, pins: Arguments) -> None:
    """Draw those that are not set, with room for the indices that they limit."""
    extents, known = d.scenario.extents, set(d.scenario.extents)
    draw_shared_extents(d, shapes_in(pins))
    for pin in _indices(pins):
        shape = [extent_of(axis, extents.__getitem__) for axis in pin.axes]
        needed = pin.low + (math.prod(shape) if pin.unique else 1)
        free = [name for name in names_in(pin.below) if name not in known]
        lacking = needed - extent_of(pin.below, extents.__getitem__)
        if free and lacking > 0:
            extents[free[0]] += lacking
            most = max(d.options.max_extent, d.scenario.long_extent)
            d.require(extents[free[0]] <= most, f"{pin!r} needs too long an axis")


def _indices(pins: dict[str, Any]) -> list[Indices]:
    return [pin for pin in pins.values() if isinstance(pin, Indices)]
