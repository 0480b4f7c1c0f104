"""Pushing slices down a tree, so that what is stored is only what is needed.

Fused nodes compute just the elements that are read. A stored one computes all of its
own, so a corner of a vast product would cost the whole product. Here each node says
which box of each operand it needs for a box of its own, and is rebuilt over those.

A node with several readers is computed once, over the least box around theirs. If that
would be mostly waste, as for the first and last rows of a matrix, each gets its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from shadowref.core import Box, Exp, late
from shadowref.core.views import slices, whole

#: Readers share a box while it has at most this many times the elements that they want.
_MAX_WASTE = 4
#: Each box of a node asks for boxes below it, so with no limit they could multiply.
_MAX_BOXES = 128


@dataclass(eq=False)
class _Part:
    """A box of one node that will be computed."""

    box: Box
    #: The sizes of the boxes that its readers want, added up.
    wanted: int
    #: For each operand, the box needed and the part that holds it, if it is not empty.
    sources: list[tuple[Box, "_Part | None"]] = field(default_factory=list)
    rebuild: Callable[..., Exp] | None = None


def narrowed(nodes: list[Exp], roots: Sequence[Exp]) -> list[Exp]:
    """Return equals of ``roots``. ``nodes`` lists all theirs, after their operands."""
    parts: dict[Exp, list[_Part]] = {node: [] for node in nodes}
    tops = [_part_holding(whole(root), root, parts[root]) for root in roots]
    for node in reversed(nodes):
        for part in parts[node]:
            _ask_operands(node, part, parts)
    rebuilt: dict[_Part, Exp] = {}
    for node in nodes:
        for part in parts[node]:
            operands = [
                _within(rebuilt[source], source.box, box)
                if source
                else _nothing(e, box)
                for e, (box, source) in zip(node._operands, part.sources, strict=True)
            ]
            rebuilt[part] = part.rebuild(*operands) if part.rebuild else node
    return [rebuilt[top] for top in tops]


def _part_holding(box: Box, node: Exp, parts: list[_Part]) -> _Part:
    """Find a part of ``node`` that can grow to hold ``box``, or add one."""
    if not node.size or node._narrowed(box) is None:
        box = whole(node)  # its readers take their share of that

    def waste(part: _Part) -> float:
        return _size(_hull(part.box, box)) / max(part.wanted + _size(box), 1)

    part = min(parts, key=waste, default=None)
    if part is None or (waste(part) > _MAX_WASTE and len(parts) < _MAX_BOXES):
        parts.append(part := _Part(box, 0))
    part.box = _hull(part.box, box)
    part.wanted = min(part.wanted + _size(box), _size(part.box))
    return part


def _ask_operands(node: Exp, part: _Part, parts: dict[Exp, list[_Part]]) -> None:
    recipe = node._narrowed(part.box) if node.size else None
    if recipe is None:
        part.box = whole(node)
        recipe = [whole(operand) for operand in node._operands], node._over
    for operand, box in zip(node._operands, recipe[0], strict=True):
        source = _part_holding(box, operand, parts[operand]) if all(box) else None
        part.sources.append((box, source))
        part.rebuild = recipe[1]


def _size(box: Box) -> int:
    return math.prod(map(len, box))


def _hull(one: Box, other: Box) -> Box:
    """Return the least box around both."""
    pairs = zip(one, other, strict=True)
    return tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)


def _nothing(node: Exp, box: Box) -> Exp:
    """Stand in for an operand of which no element is needed."""
    empty: Exp = late.broadcast_to(node.dtype.type(0), tuple(map(len, box)))
    return empty


def _within(node: Exp, have: Box, want: Box) -> Exp:
    """Cut ``want`` out of a node that stands for the box ``have``."""
    pairs = zip(have, want, strict=True)
    box = tuple(range(w.start - h.start, w.stop - h.start) for h, w in pairs)
    return node if box == whole(node) else node[slices(box)]
