"""Cases and error bound for ``dequantize``, and the drawing of scales."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, Scaled, bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exactness import quanta
from shadowref.casekit.bounds.rules import finite_size
from shadowref.casekit.bounds.steps import cast, monotone, rounded, widened
from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.shapes import require_dims, rows_of
from shadowref.casekit.nodes import situations_of, slips_of
from shadowref.casekit.specs import Arguments, Convention, last_axis_named, spec
from shadowref.core import DType, Exp, Shape
from shadowref.core.dtypes import CODES, EXPONENTS, any_dtype, is_float, limits
from shadowref.expr.layout.concatenate.numpys import roll
from shadowref.expr.quantized.dequantize.blocks import BlockScaled, grid_of
from shadowref.expr.quantized.dequantize.reference import DequantizeExp, dequantize

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FORMATS = (np.dtype(np.int8), np.dtype(np.uint8), *(t for t in CODES if t != EXPONENTS))
_BLOCKS = 2, 3, 4, 8, 16, 16, 32, 32, 32, 64, 128
#: Whole blocks, and a short last one.
ROWS = common.table("K", 16, 32, 48, 128, 160, 1024)
#: Scales this far from 1 may overflow when a kernel multiplies two of them together.
_MOST_SCALE = 2.0**60
_MOST_ZERO = 2**16


def dtype_pin(d: Drawer, name: str, drawn: Sequence[DType]) -> DType:
    """Draw the dtype of one operand, unless the setting ``name`` gives it."""
    return any_dtype(d.pin(name, d.choice(drawn)), name)


def drawn_block(d: Drawer, name: str, scale: Data | None, shape: Shape) -> Any:
    """Draw a length along the last axis. A pin may be ``None``, or a tuple."""
    if d.is_pinned(name) or not shape:
        return d.pinned(name)
    if scale is not None:  # then it must fit that
        return -(-shape[-1] // max(scale.shape[-1], 1)) or 1 if scale.ndim else None
    length = d.choice([n for n in _BLOCKS if n <= max(2 * shape[-1], 2)])
    if d.options.shorthand and d.chance(0.4):
        return d.choice((None, (d.choice(_BLOCKS), length)[-len(shape) :]))
    return length


def drawn_scale(d: Drawer, name: str, shape: Shape, block: Any) -> Data:
    """Draw valid scales. Neighbours differ, so a kernel must take the right one."""
    if (given := d.given(name)) is not None:
        return given
    if block is None:  # one for each row
        grid = (*shape[:-1], 1)[: len(shape)]
    else:
        sizes = tuple(np.atleast_1d(block).tolist())
        d.require(len(sizes) <= len(shape), f"{shape} has too few axes for {block}")
        grid = grid_of(shape, (1,) * (len(shape) - len(sizes)) + sizes)
    usual = (
        (*FLOATS[:4], np.dtype(np.float16), EXPONENTS) if d.options.shorthand else ()
    )
    dtype, rng = dtype_pin(d, "scale_dtype", usual or [_FLOAT32]), d.generator()
    style = d.choice(("powers", "short", "any", "any"))
    style = "short" if d.scenario.theme == "small integers" else style
    if style == "any":
        scales = 2 ** rng.uniform(-1.5, 1.5, grid) * d.choice((1, 2**-5, 2**-5, 8))
    else:  # with which products are exact
        scales = rng.choice([0.5, 1, 2] + [0.75, 1.5] * (style == "short"), grid)
    return d.laid_out(np.asarray(scales).astype(dtype))


def drawn_zero_point(d: Drawer, name: str, scale: Data, codes: DType) -> Data | None:
    """Draw codes. A float format has none but 0, as in ONNX."""
    if d.is_pinned(name):
        return d.given(name)
    if d.options.shorthand and d.chance(0.4):
        return None
    low, high = (0, 0) if is_float(codes) else limits(codes)
    ends = int(max(low, -_MOST_ZERO)), int(min(high, _MOST_ZERO))
    drawn = d.generator().integers(*ends, size=scale.shape, endpoint=True)
    return d.laid_out(np.asarray(drawn).astype(codes))


def drawn_rows(d: Drawer) -> Shape:
    """Draw a shape whose last axis is ``K``."""
    shape = rows_of(d, d.rank(1), "K")
    require_dims(d, K=shape[-1])
    return shape


@spec(
    dequantize,
    *("codes", "scale", "zero_point"),
    settings=("codes_dtype", "scale_dtype"),
    extents=("K",),
    axes=last_axis_named("codes", "K"),
    common=ROWS,
)
def draw_dequantize(d: Drawer) -> Arguments:
    format = dtype_pin(d, "codes_dtype", FORMATS)
    if (codes := d.given("codes")) is None:
        codes = d.codes(drawn_rows(d), format)
    d.pinned("scale_dtype")
    block = drawn_block(d, "block", d.given("scale"), codes.shape)
    scale = drawn_scale(d, "scale", codes.shape, block)
    d.require(codes.dtype.kind != "b", "bools are no codes")
    zero = drawn_zero_point(d, "zero_point", scale, dtype_of(codes))
    arguments = {"codes": codes, "scale": scale, "zero_point": zero, "block": block}
    return arguments | {"dtype": d.dtype(FLOATS)}


def for_each_element(node: BlockScaled, operand: Exp, known: Known) -> Bounded:
    """Look up each element's scale or zero point, in float64."""

    def spread(array: Array) -> Array:
        grid = np.broadcast_to(array, grid_of(node.shape, node.block))
        places = (
            np.arange(n) // b for n, b in zip(node.shape, node.block, strict=True)
        )
        return np.asarray(grid[np.ix_(*places)])

    return moved(cast(known[operand], _FLOAT64), spread)


@bound(DequantizeExp, scales=lambda node: True)
def bound_dequantize(node: DequantizeExp, known: Known) -> Bounded:
    codes, rules = cast(known[node.codes], _FLOAT64), known.rules
    scale, zero = for_each_element(node, node.scale, known), bounded(0.0)
    if node.zero_point is not None:
        zero = for_each_element(node, node.zero_point, known)
    exact = monotone(np.multiply, monotone(np.subtract, codes, zero), scale)
    parts = [np.broadcast_to(x.value, node.shape) for x in (codes, zero)]
    unscaled = (
        finite_size(parts[0]) + finite_size(parts[1])
        if not rules.strict
        else finite_size(parts[0] - parts[1])
    )
    scaled = Scaled(
        unscaled, unscaled * finite_size(scale.value), _quantum(exact, parts, scale)
    )
    if not rules.strict:  # it may multiply out: codes * scale - zero * scale
        unit = rules.arithmetic(node.dtype).unit
        is_short = scaled.size < scaled.quantum / (2 * unit)
        exact = widened(exact, lambda _: np.where(is_short, 0, 3 * unit * scaled.size))
        exact = replace(exact, either_zero=exact.value == 0)
    size = abs(scale.value)
    is_usual = (size == 0) | ((size < _MOST_SCALE) & (size > 1 / _MOST_SCALE))
    scaled = scaled._replace(unscaled=np.where(is_usual, unscaled, math.inf))
    return replace(rounded(exact, node.dtype, rules), scaled=scaled)


def _quantum(exact: Bounded, parts: list[Array], scale: Bounded) -> Array:
    lowest_bits = np.minimum(*(quanta(np.asarray(x * scale.value)) for x in parts))
    return np.where(exact.error > 0, 0, lowest_bits)


@situations_of.register
def _situations(node: BlockScaled) -> Iterator[str]:
    if any(n % size for n, size in zip(node.shape, node.block, strict=True)):
        yield "a short last block"


def scale_slips(node: BlockScaled) -> Iterator[Convention]:
    """Yield the mistakes with scales and zero points."""
    first, scale, *zero = node._operands
    for axis in (a for a in range(scale.ndim) if scale.shape[a] > 1):
        extent, cause = scale.shape[axis], "it takes a neighbouring block's scale"
        for step in 1, -1:
            places = np.clip(np.arange(extent) + step, 0, extent - 1)
            for other in (
                roll(scale, step, axis),
                scale[(*[slice(None)] * axis, places)],
            ):
                yield cause, partial(node._over, first, other, *zero)
    if zero:
        yield (
            "it forgets the zero point",
            partial(node._over, first, scale, zero[0] * 0),
        )


slips_of.register(DequantizeExp, scale_slips)
