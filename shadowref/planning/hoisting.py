"""Taking out what depends only on constants, so that it is computed once.

Each such node becomes a leaf. ``backends/preparation.py`` fills those leaves before the
first run, and keeps them while the constants live.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

from shadowref.core import Exp, Placeholder, Tensor
from shadowref.core.constants import MAX_GROWTH
from shadowref.core.families import JoiningExp, LayerExp
from shadowref.core.layout import dense_layout
from shadowref.planning.graph import Graph

#: Packed operands may take so many times the constants' bytes, and so may the rest.
_SHARE = MAX_GROWTH / 2


def hoist(graph: Graph) -> Graph:
    """Replace the highest constant nodes that are worth keeping by leaves."""
    given, chosen = [*graph.given], _worth_keeping(graph)
    if not chosen:
        return graph
    prepared: dict[Exp, Exp] = {}

    def as_leaf(node: Exp, copy: Exp) -> Exp:
        if node not in chosen:
            return copy
        layout = dense_layout(node.shape, node.dtype, node.device)
        given.append(layout._replace(is_constant=True))
        leaf = Placeholder(len(given) - 1, given[-1])
        prepared[leaf] = node
        return leaf

    return replace(graph.rewritten(as_leaf), given=given, prepared=prepared)


def _worth_keeping(graph: Graph) -> set[Exp]:
    """Choose the nodes that do arithmetic, and are no larger than their constants.

    A larger one, such as 8-bit weights cast to float32, would take longer to read from
    memory than to compute. A result that is wholly constant is the caller's to keep.
    """
    sizes, computing = constant_nodes(graph)
    if not sizes:
        return set()
    read = {e for node in graph.nodes if node not in sizes for e in node._operands}
    layers = [node for node in graph.nodes if isinstance(node, LayerExp)]
    packed = {e for layer in layers for e in layer._packed_operands() if e in sizes}
    read -= packed
    wanted = []
    for node in reversed(graph.nodes):
        if node in read and node in computing:
            if fits(node, sizes):
                wanted.append(node)
            else:
                read.update(node._operands)
    return packed | affordable(wanted, graph)


def affordable(nodes: Iterable[Exp], graph: Graph) -> set[Exp]:
    """Take constant nodes until they fill their share of what may be kept.

    A loop that scales its weights anew at each step would keep a copy for each step.
    """
    leaves = (layout for layout in graph.given if layout.is_constant)
    room = sum(math.prod(one.shape) * one.dtype.itemsize for one in leaves) * _SHARE
    chosen = set()
    for node in dict.fromkeys(nodes):
        if (size := node.size * node.dtype.itemsize) <= room:
            chosen.add(node)
            room -= size
    return chosen


def fits(node: Exp, sizes: dict[Exp, int]) -> bool:
    """Tell whether a constant node is no larger than the constants behind it."""
    return 0 < node.size * node.dtype.itemsize <= sizes[node]


def constant_nodes(graph: Graph) -> tuple[dict[Exp, int], set[Exp]]:
    """Return the bytes of constants behind each such node, and those that compute."""
    sizes: dict[Exp, int] = {}
    computing: set[Exp] = set()
    for node in graph.nodes if any(one.is_constant for one in graph.given) else ():
        if isinstance(node, Tensor):
            if node._sign().layout.is_constant:
                sizes[node] = node.size * node.dtype.itemsize
        elif node._is_built_in and all(e in sizes for e in node._operands):
            below = [sizes[e] for e in set(node._operands)]
            is_join = isinstance(node, JoiningExp)
            sizes[node] = sum(below) if is_join else max(below, default=0)
            if not (node._only_moves() and computing.isdisjoint(node._operands)):
                computing.add(node)
    return sizes, computing
