"""Replacing each composite node by its formula of other expressions."""

from collections.abc import Sequence

from shadowref.backends.folders import module_beside
from shadowref.core import Exp


def lowered(nodes: list[Exp], roots: Sequence[Exp]) -> list[Exp]:
    """Return equals of ``roots``. ``nodes`` lists all theirs, after their operands."""
    copies: dict[Exp, Exp] = {}
    for node in nodes:
        copy = node
        if any(operand in copies for operand in node._operands):
            copy = node._over(*[copies.get(e, e) for e in node._operands])
        if node._is_composite:
            copy = module_beside(node, "formula", "cython").formula(copy)
        if copy is not node:
            copies[node] = copy
    return [copies.get(root, root) for root in roots]
