"""Running what follows a layer in the layer's own pass.

A product, a convolution or a norm needs a pass of its own, because it finishes many
elements together. While those are still in the cache, the pass can take them through an
*epilogue*: the maps that follow, such as an activation, and any reshapes between them.
Only the end of the epilogue is then stored.
"""

import heapq
from collections import Counter, defaultdict
from dataclasses import replace

from shadowref.core import Exp, Kind
from shadowref.core.families import LayerExp, ProductExp, ReshapingExp, TransposingExp
from shadowref.planning.graph import Graph, Pass

_REASON = "it ends the maps after a layer"


def attach_epilogues(graph: Graph, stored: dict[Exp, str], siblings: set[Exp]) -> None:
    """Store the end of each layer's epilogue in its place. A pass has one layer.

    Siblings get none, since the maps after one of them might wait for another.
    """
    roots = set(graph.roots)
    layers = [
        node
        for node in graph.nodes
        if isinstance(node, LayerExp) and node.size
        if node not in roots and node not in siblings
    ]
    if not layers:
        return
    readers: dict[Exp, set[int]] = defaultdict(set)
    for place, node in enumerate(graph.nodes):
        for operand in node._operands:
            readers[operand].add(place)
    ends = {*stored, *roots}
    taken: set[Exp] = set()
    for layer in layers:
        if maps := _epilogue(layer, graph.nodes, readers, ends, taken):
            taken.update(maps)
            del stored[layer]
            stored.setdefault(maps[-1], _REASON)


def _epilogue(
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


def _keeps_positions(node: Exp, earlier: set[Exp]) -> bool:
    """Tell whether it reads the ``earlier`` nodes only at its row-major position."""
    if node.kind is Kind.MAPPER:
        return all(e.shape == node.shape for e in node._operands if e in earlier)
    return isinstance(node, ReshapingExp)


def write_through_reshapes(passes: list[Pass]) -> list[Pass]:
    """Have a kernel fill a fresh result that is only its reshape, and save a copy."""
    copies = {
        work.inputs[0]: work
        for work in passes
        if work.result is not None and work.fused and len(work.inputs) == 1
        if all(isinstance(node, ReshapingExp) for node in work.fused)
    }
    if not copies:
        return passes
    readers = Counter(node for work in passes for node in work.inputs)
    dropped: set[Pass] = set()

    def redirected(work: Pass) -> Pass:
        copy = copies.get(work.root)
        if copy is None or work.result is not None or readers[work.root] > 1:
            return work
        dropped.add(copy)
        return _giving(work, copy)

    def whole(work: Pass) -> Pass:
        return replace(redirected(work), siblings=tuple(map(redirected, work.siblings)))

    kept = [(work, whole(work)) for work in passes]
    return [new for old, new in kept if old not in dropped]


def _giving(work: Pass, views: Pass, axes: tuple[int, ...] | None = None) -> Pass:
    """Return a pass that gives the result of the pass of ``views`` above it."""
    names = " and ".join(node._label() for node in views.fused)
    reason = f"{views.reason}, by way of {names}"
    return replace(
        work, reason=reason, result=views.result, views=views.root, axes=axes
    )


def write_through_views(passes: list[Pass]) -> list[Pass]:
    """Plan ``transpose(reshape(product))``, which ends a convolution, as one pass.

    A product of lazy operands is finished in panels anyway, so each panel can go
    straight to its place in the result.
    """
    readers = Counter(node for work in passes for node in work.inputs)
    kept = {work.root: work for work in passes if work.fused}
    merged: dict[Pass, Pass | None] = {}
    for views in passes:
        product = kept.get(views.inputs[0]) if len(views.inputs) == 1 else None
        if product is None or views.result is None or product.result is not None:
            continue
        axes = _destination_axes(views)
        if axes is not None and readers[product.root] == 1 and _is_lazy(product):
            merged[product], merged[views] = None, _giving(product, views, axes)
    return [new for work in passes if (new := merged.get(work, work))]


def _is_lazy(product: Pass) -> bool:
    only_views = all(
        isinstance(node, ReshapingExp | TransposingExp) for node in product.fused[:-1]
    )
    return isinstance(product.root, ProductExp) and not only_views


def _destination_axes(views: Pass) -> tuple[int, ...] | None:
    """Return the order of a result's axes in which its source's elements come.

    There is one if the pass is only transposes, above only reshapes.
    """
    order, is_reshaped = tuple(range(views.root.ndim)), False
    for node in reversed(views.fused):
        if isinstance(node, ReshapingExp):
            is_reshaped = True
        elif isinstance(node, TransposingExp) and not is_reshaped:
            order = tuple(order[node._source_axes.index(a)] for a in range(node.ndim))
        else:
            return None
    return order if views.fused else None
