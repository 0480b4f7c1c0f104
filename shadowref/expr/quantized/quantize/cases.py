"""Cases and error bound for ``quantize``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.bounds.exactness import quanta
from shadowref.casekit.bounds.steps import between_codes, cast, monotone
from shadowref.casekit.drawing.codes import every_code
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, last_axis_named, spec
from shadowref.core import DType, Exp, Shape, dtypes, ops
from shadowref.core.dtypes import BFLOAT16, is_float
from shadowref.expr.quantized.dequantize import cases
from shadowref.expr.quantized.dequantize.reference import dequantize
from shadowref.expr.quantized.quantize.reference import QuantizeExp, quantize

#: A kernel may multiply by a reciprocal, which may itself be approximate.
_DIVIDING_ROUNDINGS = 4


@spec(
    quantize,
    *("src", "scale", "zero_point"),
    settings=("src_dtype", "scale_dtype"),
    usual_dtype="int8",
    extents=("K",),
    axes=last_axis_named("src", "K"),
    common=cases.ROWS,
)
def draw_quantize(d: Drawer) -> Arguments:
    dtype = cases.dtype_pin(d, "dtype", cases.FORMATS)
    d.require(
        dtype in cases.FORMATS, f"dtype is that of the codes, and cannot be {dtype}"
    )
    numbers = cases.dtype_pin(
        d, "src_dtype", FLOATS if d.options.shorthand else FLOATS[:1]
    )
    src, _ = d.given("src"), d.pinned("scale_dtype")
    shape = cases.drawn_rows(d) if src is None else src.shape
    block = cases.drawn_block(d, "block", d.given("scale"), shape)
    scale = cases.drawn_scale(d, "scale", shape, block)
    zero = cases.drawn_zero_point(d, "zero_point", scale, dtype)
    is_fractional = zero is not None and is_float(zero.dtype)
    d.require(is_float(dtype) or not is_fractional, "zero_point must be of integers")
    if src is None and d.chance(0.25):
        src = d.array(shape, numbers)
    elif src is None:
        aimed = dequantize(
            _steps(d, shape, dtype), scale, zero, block=block, dtype=float
        )
        src = d.finished(dtypes.cast_array(expected(aimed).value, numbers))
    return {
        "src": src,
        "scale": scale,
        "zero_point": zero,
        "dtype": dtype,
        "block": block,
    }


def _steps(d: Drawer, shape: Shape, dtype: DType) -> Array:
    """Draw quotients to aim at: codes, ties, their neighbours, and some too large."""
    codes, rng = np.unique(every_code(dtype).astype(np.float64)), d.generator()
    codes = codes[np.isfinite(codes)]
    codes = np.concatenate([[codes[0] * 1.2 - 2], codes, [codes[-1] * 1.2 + 2]])
    below = rng.integers(len(codes) - 1, size=shape)
    # Just off a tie, a first rounding to 16 bits would land on it.
    shares = (
        [0, 0.5, 0.5, 0.5 + 2**-12, 0.5 - 2**-12] if d.chance(0.6) else rng.random(99)
    )
    return np.asarray(codes[below] + np.diff(codes)[below] * rng.choice(shares, shape))


@bound(QuantizeExp)
def bound_quantize(node: QuantizeExp, known: Known) -> Bounded:
    working, rules = node._working_dtype(), known.rules
    scale, zero = cases.for_each_element(node, node.scale, known), bounded(0.0)
    if node.zero_point is not None:
        zero = cases.for_each_element(node, node.zero_point, known)

    def nonzero(x: Array) -> Array:
        return np.asarray(np.where(x == 0, np.copysign(node._least_scale(), x), x))

    divisor = monotone(nonzero, scale)
    quotient = monotone(np.divide, cast(known[node.src], np.dtype(float)), divisor)
    slack = rules.passing().error(quotient.value)
    if not rules.strict:
        is_exact = quanta(scale.value) == abs(scale.value)  # a power of two
        slack = slack + ~is_exact * rules.ulps(
            _DIVIDING_ROUNDINGS / 2, quotient.value, working
        )

    def code(steps: Array, shift: Array) -> Array:
        steps = steps.astype(working)
        steps = steps if is_float(node.dtype) else np.rint(steps)
        steps = steps if node.zero_point is None else steps + shift.astype(working)
        return dtypes.cast_array(np.asarray(np.clip(steps, *node._range())), node.dtype)

    found = between_codes(
        code(quotient.value, zero.value),
        code(quotient.low - slack, zero.low),
        code(quotient.high + slack, zero.high),
    )
    is_nan = np.isnan(quotient.value)
    is_open = quotient.varies | zero.varies | is_nan | (not rules.strict)
    found = replace(found, either_zero=is_open & (found.value == 0))
    has_nan = is_float(node.dtype) and node.dtype not in dtypes.FOUR_BITS
    doubt = quotient.unspecified | zero.unspecified | (scale.low < 0) & (scale.high > 0)
    # Kernels differ over a scale of 0, and over a NaN that the format cannot hold.
    doubt = doubt | (scale.value == 0) & (not rules.strict)
    return found.unspecified_where(doubt | is_nan & (not has_nan and not rules.strict))


def _otherwise(
    node: QuantizeExp, rounded: Callable[[Exp], Exp], *, saturates: bool = True
) -> Exp:
    steps = node.src.astype(np.float32) / node._spread(node.scale).astype(np.float32)
    steps = rounded(steps)
    steps = steps if is_float(node.dtype) else ops.round(steps)
    if node.zero_point is not None:
        steps = steps + node._spread(node.zero_point).astype(np.float32)
    if saturates:
        return steps.clip(*node._range()).astype(node.dtype)
    return (steps if is_float(node.dtype) else steps.astype(np.int64)).astype(
        node.dtype
    )


@slips_of.register
def _slips(node: QuantizeExp) -> Iterator[Convention]:
    yield (
        "it does not saturate",
        partial(_otherwise, node, ops.identity, saturates=False),
    )
    for dtype in np.dtype(np.float16), BFLOAT16:
        twice = partial(_otherwise, node, partial(_by_way_of, dtype))
        yield f"double rounding: it rounds the quotient to {dtype} first", twice
    if not is_float(node.dtype):
        away = partial(_otherwise, node, lambda x: ops.trunc(x + ops.copysign(0.5, x)))
        yield "it rounds a tie away from 0, and not to even", away
        yield "it truncates, and does not round", partial(_otherwise, node, ops.trunc)
    if node.zero_point is not None and not is_float(node.dtype):
        zero = node._spread(node.zero_point).astype(np.float32)
        early = partial(_otherwise, node, lambda x: ops.round(x + zero) - zero)
        yield "it adds the zero point before it rounds, which moves a tie", early
    yield from cases.scale_slips(node)


def _by_way_of(dtype: DType, steps: Exp) -> Exp:
    return steps.astype(dtype).astype(np.float32)
