"""Choosing each temporary's *layout*: the order of its axes in memory.

Results are row-major. A temporary need not be, and both fast back ends read and write
any layout. Maps over channels-last arrays are quickest if what they store is
channels-last too, since nothing is then transposed on the way in or on the way out.
"""

from collections import defaultdict
from dataclasses import replace

from shadowref.core import Exp, Placeholder
from shadowref.core.families import ReducingExp, TransposingExp
from shadowref.planning.graph import Graph, Pass
from shadowref.planning.ordering import Order, order_of, reading_order, walks_freely


def choose_layouts(graph: Graph) -> Graph:
    """Give each temporary the order in which it is computed, where that saves work."""
    orders: dict[Exp, Order] = {}
    graph = replace(graph, orders=orders)
    readers: dict[Exp, list[Pass]] = defaultdict(list)
    for work in graph.passes:
        for node in work.inputs:
            readers[node].append(work)
    places: dict[Exp, Placeholder] = {}
    for work in (output for each in graph.passes for output in each.outputs):
        if work.result is None:
            order = preferred_order(graph, work, places, readers[work.gives])
            if order is not None and order != tuple(sorted(order)):
                orders[work.gives] = order
        places[work.gives] = Placeholder(0, graph.layout_of(work))
    return graph


def preferred_order(
    graph: Graph, work: Pass, places: dict[Exp, Placeholder], readers: list[Pass]
) -> Order | None:
    """Count the transpositions that the order of its inputs would save, or add."""
    if isinstance(work.root, ReducingExp) or not all(map(_suits_any_order, readers)):
        return None
    inputs = {
        e: places[e] if e in places else Placeholder(0, e._sign().layout)
        for e in work.inputs
    }
    order, saved = reading_order(work, inputs), 1
    for reader in readers:
        if reader.result is not None and not isinstance(reader.root, ReducingExp):
            saved += 1 if order_of(graph.layout_of(reader)) == order else -1
    return order if saved > 0 else None


def _suits_any_order(reader: Pass) -> bool:
    transposes = any(isinstance(node, TransposingExp) for node in reader.fused)
    return walks_freely(reader) and not transposes
