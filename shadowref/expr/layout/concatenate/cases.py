"""Cases and error bound for ``concatenate``, and for the functions beside it."""

from collections.abc import Callable
from typing import Any

from shadowref.casekit.bounds.bounded import Bounded, joined
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast
from shadowref.casekit.drawing.drawer import Data, Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp, Shape
from shadowref.core.indices import with_item
from shadowref.expr.layout.concatenate.numpys import repeat, roll, split
from shadowref.expr.layout.concatenate.reference import (
    ConcatenateExp,
    concatenate,
    stack,
)

#: The functions take a list. A case needs a name for each operand.
_NAMES = ("a", "b", "c")


def _by_keyword(function: Callable[..., Exp]) -> Callable[..., Exp]:
    def build(a: Any, b: Any, c: Any, axis: int = 0) -> Exp:
        return function([a, b, c], axis)

    return build


def _part(d: Drawer, name: str, shape: Shape, first: Data) -> Data:
    given = d.given(name)
    if given is not None:
        return given
    return d.array(shape, d.dtype() if d.chance(0.1) else dtype_of(first))


@spec(_by_keyword(concatenate), *_NAMES, name="concatenate")
def draw_concatenate(d: Drawer) -> Arguments:
    first = d.operand("a", (0,) * d.rank_for("axis"))
    axis, parts = d.axis("axis", first.ndim), {"a": first}
    for name in _NAMES[1:]:
        (extent,) = d.extents(1, 2 * first.size // max(first.shape[axis], 1))
        shape = with_item(first.shape, axis % first.ndim, extent)
        parts[name] = _part(d, name, shape, first)
    return {**parts, "axis": axis}


@spec(_by_keyword(stack), *_NAMES, name="stack")
def draw_stack(d: Drawer) -> Arguments:
    first = d.operand("a", (0,) * (d.rank_for("axis") - 1))
    others = {name: _part(d, name, first.shape, first) for name in _NAMES[1:]}
    return {"a": first, **others, "axis": d.axis("axis", first.ndim + 1)}


def _source_and_axis(d: Drawer) -> tuple[Data, int]:
    src = d.operand("src", (0,) * d.rank_for("axis"))
    return src, d.axis("axis", src.ndim)


@spec(roll, "src")
def draw_roll(d: Drawer) -> Arguments:
    src, axis = _source_and_axis(d)
    reach = 2 * src.shape[axis] + 1
    shift = d.pin("shift", d.choice((1, -1, d.integer(-reach, reach))))
    return {"src": src, "shift": shift, "axis": axis}


@spec(repeat, "src", least={"repeats": 1})
def draw_repeat(d: Drawer) -> Arguments:
    src, axis = _source_and_axis(d)
    return {"src": src, "repeats": d.pin("repeats", d.integer(1, 4)), "axis": axis}


def _split(src: Any, indices_or_sections: Any, axis: int = 0) -> tuple[Exp, ...]:
    return tuple(+part for part in split(src, indices_or_sections, axis))


@spec(_split, "src", name="split")
def draw_split(d: Drawer) -> Arguments:
    src, axis = _source_and_axis(d)
    extent = src.shape[axis]
    cuts = tuple(sorted(d.integer(0, extent) for _ in range(d.integer(1, 3))))
    counts = [n for n in (2, 3, 4, 1) if extent % n == 0]
    how = d.pin("indices_or_sections", d.choice((*counts, cuts)))
    return {"src": src, "indices_or_sections": how, "axis": axis}


@bound(ConcatenateExp)
def bound_concatenate(node: ConcatenateExp, known: Known) -> Bounded:
    return joined([cast(known[part], node.dtype) for part in node.arrays], node.axis)
