"""Cases and error bound for ``slice``."""

from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.slice import reference
from shadowref.expr.layout.slice.reference import SliceExExp


@spec(reference.slice, "src")
def draw_slice(d: Drawer) -> Arguments:
    begin, end = d.pinned("begin"), d.pinned("end")
    several = any(np.ndim(pin) for pin in (begin, end))
    one = not several and d.pin("axis", 0, default=False) is not False
    pinned = any(d.pinned(name) is not None for name in ("axis", "begin", "end"))
    return _one_axis(d) if one and (pinned or d.chance(0.5)) else _every_axis(d)


def _one_axis(d: Drawer) -> Arguments:
    least = max(d.pin("end", 0), d.pin("begin", 0))
    rank = d.rank_for("axis")
    src = d.operand("src", (least,) * rank, max_rank=rank if least else None)
    axis = d.axis("axis", src.ndim)
    begin, end = _span(d, src.shape[axis], d.pinned("begin"), d.pinned("end"))
    return {"src": src, "begin": begin, "end": end, "axis": axis}


def _every_axis(d: Drawer) -> Arguments:
    begins, ends = d.pinned("begin"), d.pinned("end")
    least = tuple(ends or begins or ())
    src = d.operand("src", least, max_rank=len(least) or None)
    free = [None] * src.ndim
    spans = list(map(partial(_span, d), src.shape, begins or free, ends or free))
    begin, end = (tuple(span[side] for span in spans) for side in (0, 1))
    return {"src": src, "begin": begin, "end": end, "axis": None}


def _span(
    d: Drawer, extent: int, begin: int | None, end: int | None
) -> tuple[int, int]:
    least = min(d.options.min_extent or (0 if d.chance(0.05) else 1), extent)
    if begin is None:
        last = max((extent if end is None else end) - least, 0)
        begin = d.choice((0, min(1, last), d.integer(0, last)))
    if end is None:
        end = d.choice((extent, d.integer(min(begin + least, extent), extent)))
    return begin, end


@bound(SliceExExp)
def bound_slice(node: SliceExExp, known: Known) -> Bounded:
    key = tuple(map(slice, node.begin, node.end))
    return moved(known[node.src], lambda array: array[key])
