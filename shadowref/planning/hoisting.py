"""Taking out what depends only on constants, so that it is computed once.

Each such node becomes a leaf. ``backends/preparation.py`` fills those leaves before the
first run, and keeps them while the constants live.
"""

from dataclasses import replace

from shadowref.core import Exp, Placeholder, Tensor
from shadowref.core.families import JoiningExp
from shadowref.core.graph import over_copies
from shadowref.core.layout import dense_layout
from shadowref.planning.graph import Graph


def hoist(graph: Graph) -> Graph:
    """Replace the highest constant nodes that are worth keeping by leaves."""
    if not any(layout.is_constant for layout in graph.given):
        return graph
    given, chosen = [*graph.given], _worth_keeping(graph)
    copies: dict[Exp, Exp] = {}
    prepared: dict[Exp, Exp] = {}
    for node in graph.nodes:
        copy = over_copies(node, copies)
        if node in chosen:
            layout = dense_layout(node.shape, node.dtype, node.device)
            given.append(layout._replace(is_constant=True))
            copy = Placeholder(len(given) - 1, given[-1])
            prepared[copy] = node
        if copy is not node:
            copies[node] = copy
    return replace(graph.with_copies(copies), given=given, prepared=prepared)


def _worth_keeping(graph: Graph) -> set[Exp]:
    """Choose the nodes that do arithmetic, and are no larger than their constants.

    A larger one, such as 8-bit weights cast to float32, would take longer to read from
    memory than to compute. A result that is wholly constant is the caller's to keep.
    """
    sizes, computing = _constant_nodes(graph)
    read = {e for node in graph.nodes if node not in sizes for e in node._operands}
    chosen = set()
    for node in reversed(graph.nodes):
        if node in read and node in computing:
            if 0 < node.size * node.dtype.itemsize <= sizes[node]:
                chosen.add(node)
            else:
                read.update(node._operands)
    return chosen


def _constant_nodes(graph: Graph) -> tuple[dict[Exp, int], set[Exp]]:
    """Return the bytes of constants behind each such node, and those that compute."""
    sizes: dict[Exp, int] = {}
    computing: set[Exp] = set()
    for node in graph.nodes:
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
