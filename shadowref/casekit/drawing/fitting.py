"""Cutting extents down to the size that a case may have."""

import math

from shadowref.casekit.drawing.options import USUAL_EXTENT


def halved(extent: int, most: float) -> int:
    """Halve ``extent`` until it fits. One next to a power of two stays next to one."""
    while extent > max(most, USUAL_EXTENT):
        power = 2 ** round(math.log2(extent))
        offset = extent - power
        extent = power // 2 + (offset if abs(offset) <= 1 else offset // 2)
    return extent


def trim(shape: list[int], floors: list[int], long: set[int], size: float) -> None:
    """Cut ``shape`` down to ``size`` elements, sparing the long axes while it can."""
    while math.prod(shape) > size:
        axes = [axis for axis, floor in enumerate(floors) if shape[axis] > floor]
        if not axes:
            return
        axis = max(axes, key=lambda axis: (axis not in long, shape[axis]))
        shape[axis] = max(shape[axis] * 7 // 8, floors[axis])


def whole_tiles(
    axes: list[tuple[int, int]], tile: int, size: float
) -> list[int] | None:
    """Give each axis up to its number of tiles, plus its offset, if one each fits."""
    counts, offsets = map(list, zip(*axes, strict=True))
    while True:
        shape = [n * tile + offset for n, offset in zip(counts, offsets, strict=True)]
        if math.prod(shape) <= size:
            return shape
        if max(counts) <= 1:
            return None
        counts[counts.index(max(counts))] -= 1
