"""Merging a chain of concats into one node.

``rows = concat(rows, row, 0)`` in a loop makes a tree too deep to fuse. Stored a few
levels at a time, the first row would be copied again in each pass.
"""

from collections import Counter
from collections.abc import Sequence

from shadowref.core import Exp, late
from shadowref.core.call import in_dtype
from shadowref.core.graph import postorder_of_all


def with_joins_merged(roots: Sequence[Exp]) -> Sequence[Exp]:
    """Return equals of ``roots``, in which no concat merely extends another."""
    nodes = postorder_of_all(roots)
    links = {
        operand
        for node in nodes
        if (axis := node._joined_axis()) is not None
        for operand in node._operands
        if operand._joined_axis() == axis and operand.dtype == node.dtype
    }
    if not links:
        return roots
    readers = Counter([*roots, *(e for node in nodes for e in node._operands)])
    links = {link for link in links if readers[link] == 1}
    copies: dict[Exp, Exp] = {}
    for node in nodes:
        if node in links:
            continue
        parts = _parts(node, links)
        operands = [copies.get(part, part) for part in parts]
        if not links.isdisjoint(node._operands):
            # Cast first: promoting all at once can give another dtype than in pairs.
            copies[node] = late.concatenate(
                [in_dtype(e, node.dtype) for e in operands], node._joined_axis()
            )
        elif any(part in copies for part in parts):
            copies[node] = node._over(*operands)
    return [copies.get(root, root) for root in roots]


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
