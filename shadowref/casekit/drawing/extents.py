"""Drawing one array's shape: which of its axes are long, and how long."""

import math
from typing import TYPE_CHECKING

from shadowref.casekit.drawing.fitting import halved, trim, whole_tiles
from shadowref.casekit.drawing.options import USUAL_EXTENT
from shadowref.core import Shape

if TYPE_CHECKING:
    from shadowref.casekit.drawing.drawer import Drawer

#: How far an axis that is not one of the long ones exceeds its least extent.
_SHORT = 5
#: The most that a second axis has beside a very long one: a tile and a little more.
_BESIDE_VERY_LONG = 130
#: A product's kernel tiles three axes at once.
_TILED_AXES = 3


def drawn_shape(
    d: "Drawer", ndim: int, least: Shape, busy: Shape, size: float | None
) -> Shape:
    """Do as :meth:`Drawer.shape` says."""
    d.require(ndim >= len(least), f"{ndim} axes are too few")
    if not ndim:
        return ()
    options = d.options
    least = (0,) * (ndim - len(least)) + least
    floors = [max(n, options.min_extent, 1) for n in least]
    if "side" in d.scenario.common:
        return _common_image(d, floors, len(busy))
    if (shape := _very_long_shape(d, floors, busy, size)) is not None:
        return tuple(shape)
    if (shape := _tiled_shape(d, floors, size)) is not None:
        return tuple(shape)
    long = _long_axes(d, ndim, busy)
    shape = []
    for axis, floor in enumerate(floors):
        most = options.max_extent if axis in long else floor + _SHORT
        draw = d.length if axis in long else d.integer
        shape.append(draw(floor, min(most, options.max_extent)))
    if size is None:
        size = options.max_size if len(long) == 2 else options.max_size / 5
    trim(shape, floors, long, size)
    if options.min_extent == 0 and d.chance(0.075):
        axis = d.choice([a for a in range(ndim) if least[a] == min(least)])
        shape[axis] = least[axis]
    return tuple(shape)


def _common_image(d: "Drawer", floors: list[int], count: int) -> Shape:
    """Return the shape of one or two images, which have ``count`` spatial axes."""
    common = d.scenario.common
    side = common["side"] // 2 if count > 2 else common["side"]
    wanted = [d.integer(1, 2) for _ in floors] + [common.get("channels", 1)]
    wanted += [side] * count
    return tuple(map(max, floors, wanted[-len(floors) :]))


def _busy_axes_first(ndim: int, busy: Shape) -> list[int]:
    """List the axes to choose among. The busy ones come twice, to be chosen more."""
    return [*(axis % ndim for axis in busy), *reversed(range(ndim))]


def _very_long_shape(
    d: "Drawer", floors: list[int], busy: Shape, size: float | None
) -> list[int] | None:
    """Give one axis the scenario's long extent, halved until it fits."""
    size = d.options.max_size if size is None else size
    extent = halved(d.scenario.long_extent, size / math.prod(floors))
    if extent <= USUAL_EXTENT:
        return None
    ndim, most = len(floors), d.options.max_extent
    axes = _busy_axes_first(ndim, busy)
    axis = d.choice(axes, stratum="long axis")
    shape = [d.integer(floor, min(floor + _SHORT, most)) for floor in floors]
    if d.chance(0.25):
        other = d.choice(axes)
        shape[other] = d.length(floors[other], _BESIDE_VERY_LONG)
    shape[axis] = max(extent, floors[axis])
    trim(shape, floors, {axis}, size)
    d.scenario.went_long = True
    return shape


def _tiled_shape(
    d: "Drawer", floors: list[int], size: float | None
) -> list[int] | None:
    """Make the last axes all long, so that a kernel's path for whole tiles runs."""
    tile, most = d.scenario.tile, d.options.max_extent
    if not tile or tile > most:
        return None
    size = d.options.max_size if size is None else size
    outer = [d.integer(n, min(n + 1, most)) for n in floors[:-_TILED_AXES]]
    offsets = d.choice(((0,), (1,), (0, 1, -1)), stratum="off a tile")
    inner = [
        (d.integer(1, most // tile), d.choice(offsets)) for _ in floors[-_TILED_AXES:]
    ]
    if len(inner) == _TILED_AXES and d.chance(0.3):  # many tiles on just two
        inner = [(most // tile, offset) for _, offset in inner]
        inner[d.integer(0, _TILED_AXES - 1)] = 0, min(_SHORT, most)
    shape = whole_tiles(inner, tile, size / math.prod(outer))
    if shape is None:
        return None
    pairs = zip(outer + shape, floors, strict=True)
    return [max(min(extent, most), floor) for extent, floor in pairs]


def _long_axes(d: "Drawer", ndim: int, busy: Shape) -> set[int]:
    count = d.choice(d.long_axis_counts)
    axes = _busy_axes_first(ndim, busy)
    first = d.choice(axes)
    second = d.choice([axis for axis in axes if axis != first] or axes)
    return set([first, second][:count])
