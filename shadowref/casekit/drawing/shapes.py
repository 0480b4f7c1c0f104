"""Drawing extents that have names, so that several operands can share them."""

import math
from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.formulas import Axis, Formula, extent_of, names_in
from shadowref.casekit.drawing.options import USUAL_EXTENT
from shadowref.core import Call

#: An extent that the user set counts against the size limits only as this power of
#: itself, and leaves room for so many elements, so that the other axes still vary.
_SET_EXTENT_POWER, _LEAST_ROOM = 0.75, 9
#: A list of extents no longer than this is gone through in turn.
_MOST_STRATIFIED = 64
_FEW_BLOCKS = 6


def draw_dims(d: Drawer) -> None:
    """Draw the extents that the ``dims`` option sets."""
    for name, entry in d.options.dims.items():
        if isinstance(entry, str):  # the spec makes it equal to that other extent
            continue
        if isinstance(entry, st.SearchStrategy):
            extent = d.draw(entry)
        else:
            few = len(entry) <= _MOST_STRATIFIED
            extent = d.choice(entry, stratum=f"dims {name}" if few else None)
        d.scenario.extents[name] = Call("dims").integer(name, extent, least=0)


def room_beside(size: float, extents: Sequence[int]) -> float:
    """Return how much of ``size`` the ``extents`` that the user set leave over."""
    if not extents:
        return size
    taken = math.prod(max(extent, 1) for extent in extents) ** _SET_EXTENT_POWER
    return float(max(size / taken, min(size, _LEAST_ROOM)))


def draw_shared_extents(d: Drawer, written: Sequence[Sequence[Axis]]) -> None:
    """Draw the names in some shapes, and then make them suit the formulas there."""
    known = set(d.scenario.extents)
    _draw_names(d, [[n for axis in axes for n in _terms(axis)] for axes in written])
    formulas = [axis for axes in written for axis in axes if isinstance(axis, Formula)]
    divisors: dict[str, int] = {}
    for formula in formulas:
        free = [n for n in formula.factors if isinstance(n, str) and n not in known]
        if free:
            name, divisor = (
                free[0],
                extent_of(formula.divisor, d.scenario.extents.__getitem__),
            )
            divisors[name] = math.lcm(divisors.get(name, 1), max(divisor, 1))
            _shorten(d, formula, name)
    for name, divisor in divisors.items():
        d.scenario.extents[name] = _multiple(d, d.scenario.extents[name], divisor)


def _terms(axis: Axis) -> Sequence[Axis]:
    return names_in(axis) or [axis]


def _shorten(d: Drawer, formula: Formula, name: str) -> None:
    """Lower the ``G`` of ``G*16``, if that axis would be longer than any may be."""
    extents = d.scenario.extents
    most = max(min(d.options.max_extent, USUAL_EXTENT), extents[name])
    while extents[name] > 1 and formula.value(extents.__getitem__) > most:
        extents[name] = extents[name] * 7 // 8


def _multiple(d: Drawer, drawn: int, divisor: int) -> int:
    """Make the ``K`` of ``K/32`` whole blocks. One below a block counts blocks."""
    blocks = min(drawn, _FEW_BLOCKS) if drawn < divisor else drawn // divisor
    most = max(d.options.max_extent, drawn) // divisor
    return max(min(blocks, most), min(drawn, 1)) * divisor


def _draw_names(d: Drawer, shapes: Sequence[Sequence[Any]]) -> None:
    """Draw the names together, as if they were the axes of one array."""
    extents = d.scenario.extents
    names = list(
        dict.fromkeys(n for axes in shapes for n in axes if isinstance(n, str))
    )
    free = [name for name in names if name not in extents]
    if not free:
        return
    # Kernels work along last axes, and sum along the ones that operands share.
    mentions = [n for axes in shapes for n in (*axes, *axes[-1:]) if n in free]
    numbers = max(([n for n in axes if isinstance(n, int)] for axes in shapes), key=sum)
    fixed = [*numbers, *(extents[name] for name in names if name in extents)]
    size = room_beside(d.options.max_work / 2, fixed)
    if any(set(free) <= set(axes) for axes in shapes):
        size = min(size, room_beside(d.options.max_size, fixed))
    drawn = d.shape(len(free), busy=tuple(map(free.index, mentions)), size=size)
    # A name that one operand has twice, as a mask does, must fit that operand.
    for name, extent in zip(free, drawn, strict=True):
        repeats = max(axes.count(name) for axes in shapes)
        most = int(max(d.options.max_work * 2, 1) ** (1 / repeats))
        extents[name] = max(min(extent, most), min(extent, d.options.min_extent))


def named_extent(d: Drawer, name: str) -> int:
    """Return the extent ``name``. One that is hidden in a strategy is drawn late."""
    extents = d.scenario.extents
    d.names_used.add(name)
    if name not in extents:
        beside = math.prod(extents.values())
        (extents[name],) = d.drawing_with(d.scenario.draw).extents(1, beside)
    return extents[name]


def rows_of(d: Drawer, ndim: int, name: str, least: int = 0) -> tuple[int, ...]:
    """Draw a shape whose last axis is the extent ``name``."""
    if name not in d.scenario.extents:
        return d.shape(ndim, (least,), busy=(-1, -1, -1))
    length = d.scenario.extents[name]
    d.require(ndim > 0, "there must be an axis")
    return (
        *d.shape(ndim - 1, size=room_beside(d.options.max_size / 2, [length])),
        length,
    )


def require_dims(d: Drawer, **found: int) -> None:
    """Give up on a case in which pins have overruled an extent that ``dims`` sets."""
    for name in found.keys() & d.options.dims.keys() & d.scenario.extents.keys():
        wanted = d.scenario.extents[name]
        d.require(found[name] == wanted, f"{name} is {found[name]}, and not {wanted}")
