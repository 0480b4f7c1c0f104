"""Cases and error bound for ``range``, and for the functions that are made of it."""

from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import DTypeError, dtypes
from shadowref.core.dtypes import is_float
from shadowref.expr.indexing.range import reference
from shadowref.expr.indexing.range.numpys import arange, tril, triu
from shadowref.expr.indexing.range.reference import RangeExp


@spec(reference.range)
def draw_range(d: Drawer) -> Arguments:
    dtype, (count, repeat) = d.dtype(NUMBERS), d.shape(2, busy=(0, 0))
    step: Any
    if is_float(dtype):
        step = d.pin("step", d.choice((1, -1, 2, 0.5, 0.1, -0.3, 1e-3)))
        start = d.pin("start", d.choice((0, 1, -3, 0.25, -0.1, 1000.7)))
    else:
        step = d.pin("step", d.choice((1, -1, 2, -3, 7)))
        lowest, highest = dtypes.limits(dtype)
        start = d.pin("start", d.choice((0, 5, 100, lowest if step > 0 else highest)))
        spare = highest - start if step > 0 else start - lowest
        count = min(count, int(spare // abs(step)) + 1)
    # A stop on a value or between two decides whether the last value is in.
    short = d.choice((0, 0, step / 2 if is_float(dtype) else int(step / 2)))
    arguments = {
        "start": start,
        "stop": d.pin("stop", start + count * step - short),
        "step": step,
        "repeat": d.pin("repeat", max(repeat, 1) if d.chance(0.5) else 1),
        "dtype": dtype,
    }
    try:
        reference.range(**arguments)
    except DTypeError:
        d.require(False, f"the pinned range does not fit {dtype}")
    return arguments


@spec(arange)
def draw_arange(d: Drawer) -> Arguments:
    return {k: x for k, x in draw_range(d.fixing(repeat=1)).items() if k != "repeat"}


@spec(tril, "src")
@spec(triu, "src")
def draw_triangle(d: Drawer) -> Arguments:
    src = d.operand("src", (0, 0), busy=(-1, -2))
    rows, columns = src.shape[-2:]
    drawn = d.choice((0, 1, -1, d.integer(-rows - 1, columns + 1)))
    return {"src": src, "k": d.pin("k", drawn, default=0)}


@bound(RangeExp)
def bound_range(node: RangeExp, known: Known) -> Bounded:
    steps = np.arange(node.size // node.repeat).repeat(node.repeat)
    if not is_float(node.dtype):
        first, step = (np.uint64(int(n) % 2**64) for n in (node.start, node.step))
        return bounded((first + steps.astype(np.uint64) * step).astype(node.dtype))
    value = (float(node.start) + steps * float(node.step)).astype(node.dtype)
    if known.rules.strict:
        return bounded(value)
    # Others may round start and step to the dtype first, and multiply in it.
    size = abs(node.start) + steps * abs(float(node.step))
    return bounded(value, known.rules.ulps(2, size, node.dtype))
