"""Cases and error bound for ``pooling_layer_grad``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.bounds.reductions import SCALING_ROUNDINGS, wide_sum
from shadowref.casekit.bounds.rules import Arithmetic, Rules, finite_size
from shadowref.casekit.bounds.sliding import over_windows, spread
from shadowref.casekit.bounds.steps import anywhere, rounded
from shadowref.casekit.bounds.ties import TiedWindows, tied_windows, to_first_maximum
from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Windows
from shadowref.expr.windows.pooling_layer.cases import (
    COMMON,
    LEAST,
    layer_info,
    layer_source,
    layer_windows,
    root_mean_square,
)
from shadowref.expr.windows.pooling_layer.cases_conventions import layer_readings
from shadowref.expr.windows.pooling_layer.info import (
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
)
from shadowref.expr.windows.pooling_layer.reference import pooling_layer
from shadowref.expr.windows.pooling_layer_grad.reference import (
    PoolingLayerGradExp,
    pooling_layer_grad,
)


@spec(
    pooling_layer_grad,
    "src",
    "grad",
    conventions=(layer_readings,),
    least=LEAST,
    common=COMMON,
)
def draw_pooling_layer_grad(d: Drawer) -> Arguments:
    if (pinned := d.given("grad")) is not None and d.given("src") is None:
        return _source_for(d, pinned)
    src = layer_source(d, FLOATS)
    info = layer_info(d, src, rereads=True)
    grad = d.fitted("grad", pooling_layer(src, info).shape, dtype_of(src))
    return {"src": src, "grad": grad, "info": info}


def _source_for(d: Drawer, grad: Data) -> Arguments:
    """Work backwards from a gradient, to a layer and a source that give its shape."""
    d.operand("grad", (1, 1), FLOATS)
    d.pin_fields("info")
    d.pin_fields("pad_stride_info")
    rounding = d.pin("round", d.choice(("FLOOR", "CEIL")))
    ceil = rounding.upper() == "CEIL"
    height, size_y, stride_y, pad_y = _axis_for(d, "y", grad.shape[-2], ceil)
    width, size_x, stride_x, pad_x = _axis_for(d, "x", grad.shape[-1], ceil)
    info = PoolingLayerInfo(
        d.pin("pool_type", d.choice(list(PoolingType))),
        (size_y, size_x),
        PadStrideInfo(stride_x, stride_y, pad_x, pad_y, rounding),
        d.pin("exclude_padding", d.chance(0.5)),
    )
    src = d.array((*grad.shape[:-2], height, width), dtype_of(grad))
    d.require(pooling_layer(src, info).shape == grad.shape, "no src gives grad's shape")
    return {"src": src, "grad": grad, "info": info}


def _axis_for(
    d: Drawer, name: str, count: int, ceil: bool
) -> tuple[int, int, int, tuple[int, int]]:
    """Draw an extent, a size, a stride and two pads that give ``count`` windows."""
    least = max(d.pair(f"pad_{name}", 0)) + 1
    size = d.pair("pool_size", d.integer(least, least + 4))["yx".index(name)]
    stride = d.pin(f"stride_{name}", d.integer(1, 3))
    pads = d.integer(0, size // 2), d.integer(0, (size - 1) // 2)
    before, after = d.pair(f"pad_{name}", pads)
    d.require(max(before, after) < size, "a pad must be less than the window")
    # FLOOR leaves some elements over, and CEIL lets the last window stick out.
    last_start, slack = (count - 1) * stride - before, d.integer(0, stride - 1)
    extent = last_start + size - after + (-slack if ceil else slack)
    return max(extent, last_start + 1, 1), size, stride, (before, after)


@bound(
    PoolingLayerGradExp, core_axes=2, scales=lambda node: node.info.pool_type != "MAX"
)
def bound_pooling_layer_grad(node: PoolingLayerGradExp, known: Known) -> Bounded:
    src, grad = known[node.src], known[node.grad]
    axes, divisor = layer_windows(node.info, node.shape, node.grad.shape)
    arithmetic = known.rules.arithmetic(node.dtype)
    if node.info.pool_type is PoolingType.MAX:
        return to_first_maximum(src, grad, axes, known.rules)
    if node.info.pool_type is PoolingType.AVG:
        return rounded(
            _shared_evenly(grad, axes, divisor, arithmetic), node.dtype, known.rules
        )
    return rounded(
        _in_proportion(src, grad, axes, divisor, arithmetic), node.dtype, known.rules
    )


@situations_of.register
def _situations(node: PoolingLayerGradExp) -> Iterator[str]:
    return window_situations([node._down.windows, node._across.windows])


@tied_windows.register
def _ties(node: PoolingLayerGradExp, rules: Rules) -> TiedWindows | None:
    if node.info.pool_type is not PoolingType.MAX:
        return None
    axes = [node._down.windows, node._across.windows]
    src, grad = expected(node.src, rules).value, expected(node.grad, rules).value
    peak = over_windows(axes)(np.maximum, src)
    return TiedWindows(axes, src, peak, grad, rules, nan_wins=True)


def _shared_evenly(
    grad: Bounded, axes: list[Windows], divisor: Array, arithmetic: Arithmetic
) -> Bounded:
    size = finite_size(grad.value) + grad.error
    error = (grad.error + SCALING_ROUNDINGS * arithmetic.unit * size) / divisor
    error += np.where(size > 0, 2 * arithmetic.underflow, 0)
    shares = bounded(grad.value / divisor, error)
    total = wide_sum(shares, partial(spread, axes), arithmetic)
    # A kernel may add first and divide afterwards.
    return total.unspecified_where(spread(axes, size) > arithmetic.largest)


def _in_proportion(
    src: Bounded,
    grad: Bounded,
    axes: list[Windows],
    divisor: Array,
    arithmetic: Arithmetic,
) -> Bounded:
    """Bound ``x * sum(g / (D * y))`` over the windows that cover ``x``."""
    y = root_mean_square(src, axes, divisor, arithmetic)
    factor = np.where(y.value == 0, 0, grad.value / (divisor * y.value))
    size = finite_size(factor)
    error = (grad.error / divisor + size * y.error) / np.maximum(y.value - y.error, 0)
    error = np.where(np.isfinite(y.value) & (y.value > 0), error, 0)
    error += (SCALING_ROUNDINGS + 2) * arithmetic.unit * (size + error)
    doubt = grad.unbounded | y.unbounded | ((y.value <= y.error) & (y.error > 0))
    doubt |= _out_of_range(src, grad, y, axes, divisor, arithmetic)
    factors = bounded(factor, error).unspecified_where(doubt)

    total = wide_sum(factors, partial(spread, axes), arithmetic)
    covered = spread(axes, np.ones(divisor.shape)) > 0  # else even a NaN gets 0
    x, value = finite_size(src.value), np.where(covered, src.value * total.value, 0)
    error = (x + src.error) * total.error + src.error * finite_size(total.value)
    partial_sums = (x + src.error) * spread(axes, size)
    doubt = total.unbounded | (partial_sums > arithmetic.largest)
    doubt |= ~np.isfinite(value) & (src.error > 0)
    # Terms may cancel to a number that underflows, though none of them does.
    error += np.where(x > 0, arithmetic.underflow, 0)
    return bounded(value, error, either_zero=True).unspecified_where(doubt)


def _out_of_range(
    src: Bounded,
    grad: Bounded,
    output: Bounded,
    axes: list[Windows],
    divisor: Array,
    arithmetic: Arithmetic,
) -> Array:
    """Mark the windows where ``g * x / (D * y)`` can overflow or underflow midway."""
    fold, size = over_windows(axes), finite_size(src.value)
    # NaN stands for a zero or an infinity here: those neither overflow nor underflow.
    least_x = _regular(fold(np.minimum, np.where(size > 0, size, np.inf)))
    most_x = _regular(fold(np.maximum, size))
    g, y = _regular(grad.value), _regular(output.value)
    steps = [least_x**2 / divisor, g / divisor, g / y, g / (divisor * y), g * most_x]
    steps += [g * least_x / divisor, least_x / (divisor * y)]
    steps += [g * (least_x / (divisor * y))]
    low, high = 2 * arithmetic.smallest, arithmetic.largest / 2
    return anywhere(*((step < low) | (step > high) for step in steps))


def _regular(values: Array) -> Array:
    size = finite_size(values)
    return np.where(size > 0, size, np.nan)
