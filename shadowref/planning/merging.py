"""Making one node of several: of equal nodes, and of a chain of concats.

The first is *common subexpression elimination*. With it, a batch norm and its gradient
share their statistics.

``rows = concat(rows, row, 0)`` in a loop makes a chain too deep to fuse. Stored a few
levels at a time, the first row would be copied again in each pass.
"""

from collections import Counter
from typing import Any

from shadowref.core import Exp, Tensor
from shadowref.core.families import JoiningExp
from shadowref.core.graph import over_copies
from shadowref.core.symbols import Symbol
from shadowref.planning.graph import Graph


def merge(graph: Graph) -> Graph:
    """Return a graph with no two equal nodes, and no concat that extends another."""
    return _with_joins_merged(_without_repeats(graph))


def _without_repeats(graph: Graph) -> Graph:
    first: dict[tuple[Any, ...], Exp] = {}

    def first_equal(node: Exp, copy: Exp) -> Exp:
        if not node._is_built_in or isinstance(node, Tensor):
            return copy
        key = (node._sign(), _number(node), *map(id, copy._operands))
        return first.setdefault(key, copy)

    return graph.rewritten(first_equal)


def _number(node: Exp) -> Any:
    """Two symbols may differ in a later run, even if they are equal in this one."""
    number = getattr(node, node._number_name) if node._number_name else None
    return id(number) if type(number) is Symbol else repr(number)


def _with_joins_merged(graph: Graph) -> Graph:
    links: set[Exp] = {
        operand
        for node in graph.nodes
        if isinstance(node, JoiningExp)
        for operand in node._operands
        if isinstance(operand, JoiningExp)
        and (operand.axis, operand.dtype) == (node.axis, node.dtype)
    }
    if not links:
        return graph
    readers = Counter(graph.edges())
    links = {link for link in links if readers[link] == 1}
    copies: dict[Exp, Exp] = {}
    for node in graph.nodes:
        if node in links:
            continue
        if isinstance(node, JoiningExp) and not links.isdisjoint(node._operands):
            copies[node] = node._joining(
                [copies.get(e, e) for e in _parts(node, links)]
            )
        elif (copy := over_copies(node, copies)) is not node:
            copies[node] = copy
    return graph.with_copies(copies)


def _parts(node: Exp, links: set[Exp]) -> list[Exp]:
    """List a node's operands in order, with each link replaced by its own."""
    parts, pending = [], list(reversed(node._operands))
    while pending:
        part = pending.pop()
        if part in links:
            pending += reversed(part._operands)
        else:
            parts.append(part)
    return parts
