"""Cases and error bound for ``pad_axes``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Drawer, dtype_of
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core import Number
from shadowref.core.dtypes import fits
from shadowref.expr.layout.pad_axes.reference import MODES, PadAxesExp, pad_axes


def _other_borders(case: Case) -> Iterator[Convention]:
    for mode in MODES:
        yield f"its border is that of mode={mode!r}", partial(rebuilt, case, mode=mode)
    swapped = np.flip(case.expression.widths, -1)
    yield "it swaps before and after", partial(rebuilt, case, widths=swapped)


@spec(pad_axes, "src", conventions=(_other_borders,))
def draw_pad_axes(d: Drawer) -> Arguments:
    mode, pinned = d.pin("mode", d.choice(MODES)), d.pinned("widths")
    dtypes = [dtype for dtype in ANY_DTYPE if fits(d.pin("value", 0), dtype)]
    rank = len(pinned) if np.ndim(pinned) == 2 and len(pinned) > 1 else None
    src = d.operand("src", (0,) * (rank or 0), dtypes, max_rank=rank)
    widths = [(0, 0)] * src.ndim
    for axis in d.shuffled(range(src.ndim))[: d.choice((1, 1, 2, 3))]:
        extent = src.shape[axis]
        # Now and then thicker than the source, which must then repeat.
        is_thick = d.reads_left > 16 and d.chance(0.2)
        most = 3 * extent if is_thick else 3 * (extent > 0 or mode == "constant")
        widths[axis] = d.integer(0, most), d.integer(0, most)
        d.reads_left /= 1 + sum(widths[axis]) / max(extent, 1)
    d.require(pinned is None or mode == "constant" or src.size > 0, "src is empty")
    value = d.pin("value", d.number(dtype_of(src)))
    pairs = d.pin("widths", tuple(widths))
    return {"src": src, "widths": pairs, "mode": mode, "value": value}


@bound(PadAxesExp)
def bound_pad_axes(node: PadAxesExp, known: Known) -> Bounded:
    def framed(array: Array, border: Number) -> Array:
        if not node.ndim:
            return array
        options: dict[str, Any] = {"mode": node.mode}
        if node.mode == "constant":
            options["constant_values"] = array.dtype.type(border)
        return np.asarray(np.pad(array, node.widths, **options))

    src = known[node.src]
    return bounded(
        framed(src.value, node.value),
        0.0 if src.is_exact else framed(src.error, 0),
        framed(src.either_zero, False),
    )
