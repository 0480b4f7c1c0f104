"""Running the maps after a layer in the layer's own pass.

A product, a convolution or a norm needs a pass of its own, because it finishes many
elements together. While those are still in the cache, the pass can take them through
its *tail*: the maps that follow, such as an activation, and any reshapes between them.
Only the end of the tail is then stored.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection

from shadowref.core import Exp, Kind

_REASON = "it ends the maps after a layer"


def fuse_tails(
    nodes: list[Exp], stored: dict[Exp, str], roots: Collection[Exp]
) -> None:
    """Store the end of each layer's tail in its place. A pass has one layer."""
    layers = [node for node in nodes if node._takes_maps and node.size]
    if not layers:
        return
    readers: dict[Exp, set[int]] = defaultdict(set)
    for place, node in enumerate(nodes):
        for operand in node._operands:
            readers[operand].add(place)
    ends = {*stored, *roots}
    taken: set[Exp] = set()
    for layer in layers:
        if layer in roots:
            continue
        if tail := _tail(layer, nodes, readers, ends, taken):
            taken.update(tail)
            del stored[layer]
            stored.setdefault(tail[-1], _REASON)


def _tail(
    layer: Exp,
    nodes: list[Exp],
    readers: dict[Exp, set[int]],
    ends: set[Exp],
    taken: set[Exp],
) -> list[Exp]:
    """Return the longest run of maps of which only the last is read elsewhere."""
    maps: list[Exp] = []
    length, last = 0, layer
    waiting: list[int] = []
    while last is layer or last not in ends:
        for place in readers[last] - set(waiting):
            heapq.heappush(waiting, place)
        last = nodes[heapq.heappop(waiting)]
        if last in taken or not _keeps_positions(last, {layer, *maps}):
            break
        maps.append(last)
        if last.kind is Kind.MAPPER and not waiting:
            length = len(maps)
    return maps[:length]


def _keeps_positions(node: Exp, tail: set[Exp]) -> bool:
    """Tell whether it reads the tail so far only at its own row-major position."""
    if node.kind is Kind.MAPPER:
        return all(e.shape == node.shape for e in node._operands if e in tail)
    return node._source_axes() == ()  # a reshape
