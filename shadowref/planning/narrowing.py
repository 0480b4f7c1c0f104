"""Pushing slices down a graph, so that what is stored is only what is needed.

Fused nodes compute just the elements that are read. A stored one computes all of its
own, so a corner of a vast product would cost the whole product. Here each node says
which part of each operand it needs for a part of its own, and is rebuilt over those.

A node with several readers is computed once, over the least part around theirs. If that
would be mostly waste, as for the first and last rows of a matrix, each gets its own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.core.families import SlicingExp, covering, narrowing
from shadowref.core.selections import Selection, cut_out, hull, shape_of, whole
from shadowref.planning.graph import Graph
from shadowref.planning.storing import ROUND_TRIP, choose_stored

#: Readers share a part while it has at most so many times the elements that they want.
_MAX_WASTE = 4
#: Each part of a node asks for parts below it, so with no limit they could multiply.
_MAX_PARTS = 128


@dataclass(eq=False)
class _Part:
    """A part of one node that will be computed."""

    selection: Selection
    #: The sizes of the parts that its readers want, added up.
    wanted: int = 0
    #: Each operand, what is needed of it, and the part that holds that, if any.
    sources: list[tuple[Exp, Selection, "_Part | None"]] = field(default_factory=list)
    rebuild: Callable[..., Exp] | None = None


def narrow(graph: Graph) -> Graph:
    """Push the slices down, if any is small and something costly may lie under it."""
    if not any(map(_reads_little, graph.nodes)):
        return graph
    stored, cost = choose_stored(graph)
    # In pool(pool(x))[:2], the outer pool seems to read only a sliver of the inner one,
    # which is then not stored. But it reads that sliver many times, so costs multiply.
    return narrowed(graph) if stored or cost > ROUND_TRIP**2 else graph


def _reads_little(node: Exp) -> bool:
    """Tell whether a slice or a crop leaves out half of its source, or more."""
    return isinstance(node, SlicingExp) and 2 * node.size <= node.src.size


def narrowed(graph: Graph) -> Graph:
    """Push every slice as far down as it can go."""
    parts: dict[Exp, list[_Part]] = {node: [] for node in graph.nodes}
    tops = [_part_holding(whole(root), root, parts[root]) for root in graph.roots]
    for node in reversed(graph.nodes):
        for part in parts[node]:
            _ask_operands(node, part, parts)
    rebuilt: dict[_Part, Exp] = {}
    for node in graph.nodes:
        for part in parts[node]:
            operands = [
                cut_out(rebuilt[source], source.selection, needed)
                if source
                else full(shape_of(needed), 0, operand.dtype)  # which is empty
                for operand, needed, source in part.sources
            ]
            rebuilt[part] = part.rebuild(*operands) if part.rebuild else node
    return graph.with_roots([rebuilt[top] for top in tops])


def _part_holding(selection: Selection, node: Exp, parts: list[_Part]) -> _Part:
    """Find a part of ``node`` that can grow to hold ``selection``, or add one."""
    selection = covering(node, selection)
    size = _size(selection)
    if not parts:
        parts.append(_Part(selection, size))
        return parts[0]

    def grown(part: _Part) -> Selection:
        return tuple(map(hull, part.selection, selection))

    def waste(part: _Part) -> float:
        return _size(grown(part)) / max(part.wanted + size, 1)

    part = min(parts, key=waste)
    if waste(part) > _MAX_WASTE and len(parts) < _MAX_PARTS:
        parts.append(part := _Part(selection))
    part.selection = grown(part)
    part.wanted = min(part.wanted + size, _size(part.selection))
    return part


def _ask_operands(node: Exp, part: _Part, parts: dict[Exp, list[_Part]]) -> None:
    part.selection = covering(node, part.selection)
    needs, rebuild = narrowing(node, part.selection)
    for operand, needed in zip(node._operands, needs, strict=True):
        if needed is not None:
            is_empty = not _size(needed)
            source = (
                None if is_empty else _part_holding(needed, operand, parts[operand])
            )
            part.sources.append((operand, needed, source))
            part.rebuild = rebuild


def _size(selection: Selection) -> int:
    return math.prod(map(len, selection))
