"""Drawing the windows of convolutions and pools, over one to three axes."""

import math
from dataclasses import dataclass
from typing import Any

from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.core import Call, Shape, spatial

_SIZES = (1, 2, 3, 3, 3, 2, 4, 5, 7)
_DILATIONS = (1, 1, 1, 1, 2, 2, 3)
#: However little work is left, a window may be this wide.
_AFFORDABLE = 3
COMMON_POOLS = common.combined(
    common.windows("ksize", ["stride"], ["padding"]),
    [{"dilation": 1, "ceil_mode": False}],
)


@dataclass
class Axis:
    """The window arguments of one axis. ``None`` is one that is not drawn yet."""

    size: Any
    stride: Any
    dilation: Any
    pads: Any

    def least_extent(self) -> int:
        """Return the shortest axis that the pinned arguments fit."""
        span = ((self.size or 1) - 1) * (self.dilation or 1) + 1
        return max(span - sum(self.pads or ()), 1)


def spatial_rank(d: Drawer, *names: str, ndim: int | None = None) -> int:
    """Draw how many spatial axes there are, unless an operand or a pin says."""
    for name in names:
        if isinstance(pin := d.pinned(name), tuple | list):
            return len(pin)
    drawn = d.pin("ndim", d.choice((3, 4, 4, 4, 4, 3, 5))) if ndim is None else ndim
    d.require(3 <= drawn <= 2 + spatial.MAX_AXES, "it needs 3 to 5 axes")
    return int(drawn - 2)


def pinned_axes(d: Drawer, count: int, sizes: Any) -> list[Axis]:
    """Return each axis with what is pinned of it. ``sizes`` may be ``None``."""
    call = Call("pin")

    def each(name: str, pin: Any) -> Any:
        return (
            [None] * count if pin is None else spatial.per_axis(call, name, pin, count)
        )

    padding = d.pinned("padding")
    pins = (
        each("ksize", sizes),
        each("stride", d.pinned("stride")),
        each("dilation", d.pinned("dilation")),
        [None] * count if padding is None else spatial.pads(call, padding, count),
    )
    return [Axis(*axis) for axis in zip(*pins, strict=True)]


def fit(d: Drawer, axes: list[Axis], extents: Shape, *, is_pool: bool) -> None:
    """Draw what is not pinned, so that the windows fit and the work is affordable."""
    is_even = not has_any_padding(d)
    square = _free_axis(d, is_pool) if d.chance(0.4) else None
    tiles = is_pool and d.is_pinned("stride") and d.pinned("stride") is None
    for axis, extent in zip(axes, extents, strict=True):
        wish = square or _free_axis(d, is_pool)
        if square is None and d.chance(0.12):
            wish.size = d.choice((d.integer(1, extent), extent))
        _fit_axis(d, axis, wish, extent, is_pool, tiles)
        if axis.pads is None:
            axis.pads = _pads(d, axis, wish.pads, extent, is_pool, is_even)
        span = (axis.size - 1) * axis.dilation + 1
        d.require(span <= extent + sum(axis.pads), "the window does not fit")
        windows = (extent + sum(axis.pads) - span) // axis.stride + 1
        d.reads_left /= max(windows * axis.size / extent, 1)


def has_any_padding(d: Drawer) -> bool:
    """Tell whether padding may be uneven, and beyond half of a pool's window."""
    return d.pinned("pads") is None and not d.is_pinned("pads")


def _free_axis(d: Drawer, is_pool: bool) -> Axis:
    """Draw an axis with no regard to the data. Its ``pads`` only name a style."""
    size = d.choice(_SIZES)
    stride = d.choice((1, 1, 2, 2, 3, size if is_pool else 1, d.integer(1, size + 2)))
    return Axis(
        size, stride, d.choice(_DILATIONS), d.choice(("none", "half", "half", "any"))
    )


def _fit_axis(
    d: Drawer, axis: Axis, wish: Axis, extent: int, is_pool: bool, tiles: bool
) -> None:
    stride = axis.stride or wish.stride
    if axis.pads is not None:
        room = extent + sum(axis.pads)
    else:  # it can grow to hold a small window
        room = max(extent, min(wish.size, _AFFORDABLE) if not axis.dilation else 1)
    if axis.size is None:
        is_cheap = tiles or (wish.size == extent and axis.pads in (None, (0, 0)))
        most = math.inf if is_cheap else max(d.reads_left * stride, _AFFORDABLE)
        axis.size = int(min(wish.size, most, (room - 1) // (axis.dilation or 1) + 1))
        if is_pool and axis.pads is not None and not has_any_padding(d):
            axis.size = max(axis.size, min(2 * max(axis.pads), room))
    widest = max((room - 1) // max(axis.size - 1, 1), 1)
    axis.dilation = axis.dilation or min(wish.dilation, widest)
    axis.stride = axis.size if tiles else stride


def _pads(
    d: Drawer, axis: Axis, style: str, extent: int, is_pool: bool, is_even: bool
) -> tuple[int, int]:
    span = (axis.size - 1) * axis.dilation + 1
    half = axis.size // 2 if is_pool else span // 2
    if axis.size > max(_SIZES):  # each unit of padding would add a large window
        half = min(half, 1)
    most = half if is_pool and is_even else half + 2
    least = -((extent - span) // 2)
    drawn = [{"none": 0, "half": half}.get(style, d.integer(0, most)) for _ in "ab"]
    before, after = (max(pad, least) for pad in drawn)
    return (before, before) if is_even else (before, after)


def window_arguments(d: Drawer, axes: list[Axis]) -> dict[str, Any]:
    """Return ``stride``, ``padding`` and ``dilation``, each with an entry per axis."""
    pads = [axis.pads for axis in axes]
    is_even = all(before == after for before, after in pads) and not has_any_padding(d)
    return {
        "stride": tuple(axis.stride for axis in axes),
        "padding": tuple(before for before, _ in pads) if is_even else tuple(pads),
        "dilation": tuple(axis.dilation for axis in axes),
    }


def pool_arguments(d: Drawer, dtypes: Any) -> dict[str, Any]:
    """Draw the source and the windows of ``max_pool`` or ``avg_pool``."""
    src = d.given("src")
    names = "ksize", "stride", "padding", "dilation"
    count = spatial_rank(d, *names, ndim=None if src is None else src.ndim)
    axes = pinned_axes(d, count, d.pinned("ksize"))
    if src is None and d.pinned("ndim") is None:
        d.fixing(ndim=count + 2)
    least = tuple(axis.least_extent() for axis in axes)
    src = d.operand("src", least, dtypes, busy=tuple(range(-count, 0)))
    fit(d, axes, src.shape[-count:], is_pool=True)
    return {
        "src": src,
        "ksize": tuple(axis.size for axis in axes),
        **window_arguments(d, axes),
        "ceil_mode": d.pin("ceil_mode", d.chance(0.4)),
    }
