"""Drawing the channels and the operands of a convolution, or of its transpose."""

import math
from typing import Any, NamedTuple

from shadowref.casekit.drawing.drawer import NUMBERS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.layers import is_left_out, ordinary
from shadowref.casekit.drawing.shapes import require_dims
from shadowref.casekit.drawing.spatial import Axis, pinned_axes, spatial_rank
from shadowref.core import Shape
from shadowref.core.dtypes import is_float

#: The source and the filters leave this much of the work for the taps.
_TAPS = 4


class Channels(NamedTuple):
    """A source, and what is settled about the filters."""

    src: Data
    groups: int
    filters: int
    axes: list[Axis]


def channels(d: Drawer, *, transposed: bool) -> Channels:
    """Draw the source, the groups and the number of output channels."""
    src, weight, bias = d.given("src"), d.given("weight"), d.given("bias")
    known = next((x.ndim for x in (weight, src) if x is not None), None)
    count = spatial_rank(d, "stride", "padding", "dilation", ndim=known)
    d.require(d.pin("ndim", count + 2) == count + 2, "ndim does not suit the windows")
    sizes = d.pinned("ksize") if weight is None else weight.shape[2:]
    axes = pinned_axes(d, count, sizes)
    least = tuple(1 if transposed else axis.least_extent() for axis in axes)
    if src is None:
        size = min(d.options.max_work / _TAPS, 4 * d.options.max_size)
        busy = tuple(range(-count, 0)) if d.scenario.common else (-1, -2, 1, 2)
        images, *shape = d.shape(count + 3, least, busy=busy, size=size)
        wished, depth, *extents = shape
        wished, depth = (
            d.scenario.extents.get(*x) for x in (("F", wished), ("C", depth))
        )
        groups, depth = _groups_and_depth(d, depth, weight, transposed)
        src = d.array((images, depth, *extents), d.dtype(NUMBERS))
    else:
        src = d.operand("src", (0, *least), NUMBERS, max_rank=count + 2)
        (wished,), depth = d.extents(1, src.size), src.shape[-1 - count]
        wished = d.scenario.extents.get("F", wished)
        divisors = [n for n in range(1, depth + 1) if depth % n == 0]
        groups = d.pin("groups", d.choice((1, d.choice(divisors or [1]))))
    d.require(groups > 0 and depth % groups == 0, "groups must divide the channels")
    if groups == depth > 1 and "F" not in d.scenario.extents:
        wished = depth * d.choice((1, 1, 1, 2, 3))  # as depthwise layers have
    filters = -(-wished // groups) * groups if bias is None else bias.size
    if weight is not None:
        filters = weight.shape[1] * groups if transposed else weight.shape[0]
    require_dims(d, C=depth, F=filters)
    d.reads_left = d.options.max_work * groups / max(src.size * filters, 1)
    return Channels(src, groups, filters, axes)


def _groups_and_depth(
    d: Drawer, depth: int, weight: Data | None, transposed: bool
) -> tuple[int, int]:
    if weight is not None:
        name = "F" if transposed else "C"
        fitting = d.scenario.extents.get(name, 0) // max(weight.shape[1], 1)
        groups = d.pin("groups", fitting or 1)
        return groups, weight.shape[0] if transposed else weight.shape[1] * groups
    if named := [d.scenario.extents[k] for k in "CF" if k in d.scenario.extents]:
        common = math.gcd(*named) or 1
        groups = d.pin("groups", d.choice((1, 1, d.factors(common, 2)[0], common)))
    else:
        groups = d.pin(
            "groups", d.choice((1, 1, 1, 1, 2, 3, max(depth, 1), max(depth, 1)))
        )
    d.require(groups > 0, "there must be a group")
    return groups, depth if "C" in d.scenario.extents else -(-depth // groups) * groups


def operands(d: Drawer, drawn: Channels, shape: Shape) -> dict[str, Any]:
    """Draw the filters, which have ``shape``, and the bias."""
    dtype = dtype_of(drawn.src)

    def operand(name: str, shape: Shape) -> Data:
        if d.given(name) is not None:
            return d.fitted(name, shape)
        is_plain = is_float(dtype) and not d.scenario.theme and d.chance(0.5)
        return ordinary(d, shape, dtype) if is_plain else d.array(shape, dtype)

    weight = operand("weight", shape)
    bias = None if is_left_out(d, "bias") else operand("bias", (drawn.filters,))
    return {"src": drawn.src, "weight": weight, "bias": bias}
