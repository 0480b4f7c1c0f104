"""Cases and error bound for ``pooling_layer``."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, spanning
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import extreme, summed, wide_sum
from shadowref.casekit.bounds.rules import Arithmetic, finite_size
from shadowref.casekit.bounds.sliding import over_windows
from shadowref.casekit.bounds.steps import cast, rounded
from shadowref.casekit.drawing import common, windows
from shadowref.casekit.drawing.drawer import (
    ANY_DTYPE,
    FLOATS,
    INTEGERS,
    Data,
    Drawer,
    dtype_of,
)
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.records import RECORDS
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import DType, Shape, Windows
from shadowref.core.dtypes import is_float
from shadowref.expr.windows.pooling_layer.cases_conventions import (
    forward_readings,
    layer_readings,
)
from shadowref.expr.windows.pooling_layer.info import (
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
)
from shadowref.expr.windows.pooling_layer.reference import (
    PoolingLayerExp,
    pooling_layer,
)

_ACCEPTED = {
    "MAX": ANY_DTYPE,
    "AVG": (*FLOATS, *(dtype for dtype in INTEGERS if dtype.itemsize <= 4)),
    "L2": FLOATS,
}
#: What shrinking lowers, and how far.
LEAST = {"pad_x": 0, "pad_y": 0, "pool_size": 1, "stride_x": 1, "stride_y": 1}
RECORDS["info"] = PoolingLayerInfo()


COMMON = common.combined(
    common.windows("pool_size", ["stride_x", "stride_y"], ["pad_x", "pad_y"]),
    common.table("pool_type", "MAX", "AVG"),
    [{"round": "FLOOR"}],
)


@spec(
    pooling_layer,
    "src",
    conventions=(layer_readings, forward_readings),
    least=LEAST,
    common=COMMON,
)
def draw_pooling_layer(d: Drawer) -> Arguments:
    src = layer_source(d, ANY_DTYPE)
    return {"src": src, "info": layer_info(d, src)}


def layer_source(d: Drawer, dtypes: Sequence[DType]) -> Data:
    """Draw a source that suits ``info``, or whichever of its fields are pinned."""
    d.pin_fields("info")
    d.pin_fields("pad_stride_info")
    accepted = _ACCEPTED[d.pin("pool_type", "MAX").upper()]
    least = []
    for name, size in zip(("pad_y", "pad_x"), d.pair("pool_size", 1), strict=True):
        padding = sum(d.pair(name, size - 1 if d.chance(0.25) else 0))
        least.append(max(size - padding, 1) if d.given("src") is None else 1)
    allowed = [dtype for dtype in dtypes if dtype in accepted]
    return d.operand("src", tuple(least), allowed, busy=(-1, -2))


def layer_info(d: Drawer, src: Data, *, rereads: bool = False) -> PoolingLayerInfo:
    """Draw a layer for ``src``. With ``rereads``, each element costs a whole window."""
    types = [name for name, dtypes in _ACCEPTED.items() if dtype_of(src) in dtypes]
    pool_type = d.pin("pool_type", d.choice(types))
    rounding = d.pin("round", d.choice(("FLOOR", "CEIL")))
    ceil, rereads = rounding.upper() == "CEIL", rereads and pool_type != "AVG"
    tuned = windows.tuned(d, src.shape[-2:])
    size_x, stride_x, pad_x = _axis(d, "x", src.shape[-1], ceil, rereads, *tuned)
    size_y, stride_y, pad_y = _axis(d, "y", src.shape[-2], ceil, rereads, *tuned)
    return PoolingLayerInfo(
        pool_type,
        (size_y, size_x),
        PadStrideInfo(stride_x, stride_y, pad_x, pad_y, rounding),
        d.pin("exclude_padding", d.chance(0.5)),
    )


def _axis(
    d: Drawer,
    name: str,
    extent: int,
    ceil: bool,
    rereads: bool,
    side: int | None,
    step: int | None,
) -> tuple[int, int, tuple[int, int]]:
    """Draw the window's size, its stride and the two pads, along y or x."""
    axis, pinned = "yx".index(name), d.pair(f"pad_{name}", 0)
    most = extent + sum(d.pair(f"pad_{name}", 1))
    size = windows.size(d, min(most, max(int(d.reads_left), 3)) if rereads else most)
    size = d.pair("pool_size", max(side or size, max(pinned) + 1))[axis]
    before, after = d.pair(f"pad_{name}", _pads(d, size, size - extent))
    if rereads:
        d.reads_left /= min(size, extent)
    padded = extent + before + after
    drawn = windows.stride(d, extent, size, padded - size, step)
    stride = d.pin(f"stride_{name}", drawn)
    if ceil and size == padded:  # CEIL accepts a lone window that sticks out
        size = d.pair("pool_size", size + d.integer(0, stride - 1))[axis]
    d.require(padded - size > (-stride if ceil else -1), "no window fits")
    d.require(max(before, after) < size, "a pad must be less than the window")
    return size, stride, (before, after)


def _pads(d: Drawer, size: int, needed: int) -> tuple[int, int]:
    """Draw two pads below ``size`` that add up to at least ``needed``."""
    one, other = d.integer(0, size - 1), d.integer(0, size - 1)
    half = size // 2
    before, after = d.choice([(0, 0), (half, half), (one, one), *[(one, other)] * 2])
    before = max(before, needed - (size - 1))
    return before, max(after, needed - before)


@bound(PoolingLayerExp, core_axes=2, scales=lambda node: node.info.pool_type != "MAX")
def bound_pooling_layer(node: PoolingLayerExp, known: Known) -> Bounded:
    src, rules = known[node.src], known.rules
    axes, divisor = layer_windows(node.info, node.src.shape, node.shape)
    add_up = partial(over_windows(axes), np.add)
    if node.info.pool_type is PoolingType.MAX:
        return extreme(src, np.maximum, over_windows(axes))
    if node.info.pool_type is PoolingType.L2:
        wide = root_mean_square(src, axes, divisor, rules.arithmetic(node.dtype))
        return rounded(wide, node.dtype, rules)
    if is_float(node.dtype):
        return summed(src, add_up, rules, 1 / divisor)
    total = summed(cast(src, np.dtype(np.int64)), add_up, rules)
    whole, rest = np.divmod(np.abs(total.value), divisor.astype(np.int64))
    nearest = np.sign(total.value) * (whole + (2 * rest >= divisor))
    return bounded(nearest.astype(node.dtype), total.error)


@situations_of.register
def _situations(node: PoolingLayerExp) -> Iterator[str]:
    return window_situations([node._down.windows, node._across.windows])


def layer_windows(
    info: PoolingLayerInfo, source: Shape, pooled: Shape
) -> tuple[list[Windows], Array]:
    """Return the windows along y and x, and each output element's divisor."""
    steps, axes, counts = info.pad_stride_info, [], []
    strides, pads = (steps.stride_y, steps.stride_x), (steps.pad_y, steps.pad_x)
    for axis in (-2, -1):
        extent, size = source[axis], np.broadcast_to(info.pool_size, 2).tolist()[axis]
        before, after = np.broadcast_to(pads[axis], 2).tolist()
        axes.append(Windows(extent, size, strides[axis], before, pooled[axis]))
        start = np.arange(pooled[axis], dtype=np.float64) * strides[axis] - before
        ends = (0, extent) if info.exclude_padding else (-before, extent + after)
        counts.append(np.clip(start + size, *ends) - np.clip(start, *ends))
    return axes, np.outer(*counts)


def root_mean_square(
    src: Bounded, axes: list[Windows], divisor: Array, arithmetic: Arithmetic
) -> Bounded:
    """Bound an L2 pool, as it stands before the last rounding."""
    size = finite_size(src.value)
    error = (2 * size + src.error) * src.error + arithmetic.unit * size**2
    error += np.where((size > 0) | (src.error > 0), arithmetic.underflow, 0)
    squares = bounded(np.square(src.value, dtype=np.float64), error)
    mean = wide_sum(
        squares, partial(over_windows(axes), np.add), arithmetic, 1 / divisor
    )
    value = np.sqrt(mean.value)
    low = np.sqrt(np.maximum(mean.value - mean.error, 0)) * (1 - 2 * arithmetic.unit)
    high = np.sqrt(mean.value + mean.error) * (1 + 2 * arithmetic.unit)
    # The slack for underflow would grow under the root, and zeros need none.
    nonzero = over_windows(axes)(np.maximum, (src.value != 0) | (src.error > 0))
    result = bounded(value, np.where(nonzero, spanning(value, low, high), 0), True)
    return result.unspecified_where(mean.unbounded)
