"""The window arguments of convolutions and pools, with one to three spatial axes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from shadowref.core.call import Call, is_several
from shadowref.core.exp import Exp, Shape
from shadowref.core.windows import Windows

#: One number for all the spatial axes, or one for each.
PerAxis: TypeAlias = int | Sequence[int]
#: The same, where an axis may have a ``(before, after)`` pair.
Padding: TypeAlias = int | Sequence[int | Sequence[int]]
Pads: TypeAlias = tuple[tuple[int, int], ...]

MAX_AXES = 3
#: Kernels multiply these numbers by one another, in 64 bits.
_LIMIT = 2**30


def _spread(call: Call, name: str, value: Any, count: int) -> list[Any]:
    items = list(value) if is_several(value) else [value] * count
    if len(items) != count:
        raise call.error(
            f"{name}={value!r} must be one integer, or one for each of the {count} "
            "spatial axes"
            + ". To pad unevenly, write ((before, after), ...)."
            * (name == "padding")
        )
    return items


def per_axis(call: Call, name: str, value: Any, count: int, least: int = 1) -> Shape:
    """Return an integer for each of ``count`` axes."""
    items = _spread(call, name, value, count)
    numbers = tuple([call._integer(name, item, value, least) for item in items])
    if max(numbers) >= _LIMIT:
        raise call.error(f"{name}={value!r} must be less than 2**30")
    return numbers


def pads(call: Call, padding: Any, count: int) -> Pads:
    """Return ``(before, after)`` for each of ``count`` axes."""
    entries = _spread(call, "padding", padding, count)
    if any(is_several(entry) and len(entry) != 2 for entry in entries):
        raise call.error(
            f"padding={padding!r} must have an integer or (before, after) for each axis"
        )
    pairs = (per_axis(call, "padding", entry, 2, least=0) for entry in entries)
    return tuple((before, after) for before, after in pairs)


def pooled_extents(call: Call, src: Exp, name: str, value: Any) -> Shape:
    """Return the spatial extents of ``src``. A tuple ``value`` says how many."""
    count = len(value) if is_several(value) else src.ndim - 2
    if not 1 <= count <= min(MAX_AXES, src.ndim):
        raise call.error(
            f"{name}={value!r} does not suit src, of shape {src.shape}. One integer "
            "needs (batch, channels) and 1 to 3 more axes. A tuple of 1 to 3 works on "
            "that many last axes."
        )
    return nonempty(call, src.shape[-count:])


def nonempty(call: Call, extents: Shape, name: str = "src") -> Shape:
    """Refuse a spatial axis with no elements."""
    if 0 in extents:
        raise call.error(f"the spatial axes of {name}, {extents}, must not be empty")
    return extents


def sliding(
    call: Call,
    extents: Shape,
    sizes: Shape,
    stride: Any,
    padding: Pads,
    dilation: Any,
    ceil_mode: bool = False,
) -> tuple[Windows, ...]:
    """Return the windows of ``sizes`` on each of the spatial axes."""
    strides = per_axis(call, "stride", stride, len(extents))
    dilations = per_axis(call, "dilation", dilation, len(extents))
    axes = zip(extents, sizes, strides, padding, dilations, strict=True)
    found = tuple(_windows(*axis, ceil_mode) for axis in axes)
    if any(along.number < 1 for along in found):
        spans = tuple(along.span for along in found)
        padded = tuple(n + sum(pad) for n, pad in zip(extents, padding, strict=True))
        raise call.error(
            f"a window of {sizes} with dilation={dilations} spans {spans}, but src's "
            f"spatial axes with their padding are only {padded}. Shrink the window or "
            "add padding; if src is channels-last, transpose it first."
        )
    return found


def _windows(
    extent: int, size: int, stride: int, pad: tuple[int, int], dilation: int, ceil: bool
) -> Windows:
    windows = Windows(extent, size, stride, pad[0], 0, dilation)
    slide = extent + sum(pad) - windows.span
    last = -(-slide // stride) if ceil else slide // stride
    if ceil and last * stride >= pad[0] + extent:  # it would start after the data
        last -= 1
    return windows._replace(number=last + 1)
