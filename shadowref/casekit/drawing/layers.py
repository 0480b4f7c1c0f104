"""Drawing the operands and settings that the layers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.patterns import patterned
from shadowref.casekit.drawing.shapes import require_dims, rows_of
from shadowref.core import DType, Shape


def is_left_out(d: Drawer, name: str) -> bool:
    """Tell whether an optional argument is ``None``. One that a kernel names isn't."""
    is_skipped = d.options.shorthand and d.chance(0.3)
    return d.pinned(name) is None and (d.is_pinned(name) or is_skipped)


def ordinary(d: Drawer, shape: Shape, dtype: DType, spread: float = 1) -> Data:
    """Draw normal numbers, which hide no fault in another operand."""
    return d.finished(np.asarray(d.generator().normal(0, spread, shape)).astype(dtype))


def parameter(d: Drawer, name: str, src: Data, axis: int) -> Data | None:
    """Draw an optional weight or bias: mostly ordinary, now and then anything."""
    if is_left_out(d, name):
        return None
    shape = (src.shape[axis],)
    if d.given(name) is not None:
        return d.fitted(name, shape)
    dtype = d.dtype(FLOATS) if d.options.shorthand and d.chance(0.1) else dtype_of(src)
    return d.array(shape, dtype) if d.chance(0.15) else ordinary(d, shape, dtype)


def epsilon(d: Drawer, usual: float) -> Any:
    """Draw ``eps``."""
    return d.pin("eps", d.choice((usual, usual, 1e-3, 0.5, 1e-12)))


def activations(d: Drawer, shape: Shape) -> Data:
    """Draw a norm's source. Some vary as little as ``eps``, or lie far from 0."""
    dtype, style = d.dtype(FLOATS), d.choice(("any",) * 6 + ("quiet", "offset"))
    if style == "quiet":
        return ordinary(d, shape, dtype, d.choice((1e-2, 1e-3, 1e-4)))
    if style == "offset":
        return d.finished(patterned("offset", d.generator(), shape, dtype, "finite"))
    return d.array(shape, dtype)


def rows_to_normalise(d: Drawer) -> Data:
    """Draw a norm's source, whose last axis is the extent ``N``."""
    if d.given("src") is not None:
        return d.operand("src", (0,), FLOATS)
    for name in "weight", "bias":
        if (vector := d.given(name)) is not None:
            require_dims(d, N=vector.size)
            d.scenario.extents["N"] = vector.size
    return activations(d, rows_of(d, d.rank(1), "N"))


def images(d: Drawer, channels: int = 1) -> Data:
    """Draw a norm's source, with a multiple of ``channels`` on axis 1."""
    if d.given("src") is not None:
        return d.operand("src", (0, 0), FLOATS)
    vectors = [d.given(name) for name in ("weight", "bias", "mean", "var")]
    rank = d.rank(2, 5)
    busy = tuple(range(2, rank)) if d.scenario.common else (-1, 1, 0)
    batch, drawn, *rest = d.shape(rank, (0, 0), busy=busy)
    count = next(
        (x.size for x in vectors if x is not None), -(-drawn // channels) * channels
    )
    return activations(d, (batch, count, *rest))


def scores_and_axis(
    d: Drawer, dtypes: Sequence[DType] = FLOATS, least: int = 0
) -> dict[str, Any]:
    """Draw ``src`` and ``axis``, along which lies the extent ``N``."""
    if d.given("src") is not None:
        src = d.operand("src", (0,) * d.rank_for("axis"), dtypes)
        return {"src": src, "axis": d.axis("axis", src.ndim)}
    ndim = d.rank(d.rank_for("axis"))
    d.require(ndim >= d.rank_for("axis"), f"{ndim} axes are too few")
    axis = d.pin("axis", d.choice((-1, d.integer(0, ndim - 1))))
    scores = d.array(rows_of(d, ndim, "N", least), d.dtype(dtypes))
    if axis % ndim != ndim - 1:
        scores = d.laid_out(np.array(np.moveaxis(scores, -1, axis), order="C"))
    return {"src": scores, "axis": axis}


def classes_axis(arguments: dict[str, Any]) -> dict[str, tuple[str | None, ...]]:
    """Name the axis that :func:`scores_and_axis` drew."""
    ndim = arguments["src"].ndim
    axis = arguments.get("axis", -1) % ndim
    return {"src": tuple("N" if place == axis else None for place in range(ndim))}


def features_axes(arguments: dict[str, Any]) -> dict[str, tuple[str | None, ...]]:
    """Name the last axis of a norm's operands."""
    present = [k for k in ("src", "weight", "bias") if arguments.get(k) is not None]
    return {k: (*[None] * (arguments[k].ndim - 1), "N") for k in present}
