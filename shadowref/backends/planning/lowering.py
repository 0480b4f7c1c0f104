"""Replacing each composite node by its formula, and then merging equal subtrees."""

from collections.abc import Sequence
from typing import Any

from shadowref.backends.folders import module_beside
from shadowref.core import Exp, Tensor
from shadowref.core.graph import over_copies, postorder_of_all
from shadowref.core.symbols import Symbol


def lowered(nodes: list[Exp], roots: Sequence[Exp]) -> list[Exp]:
    """Return equals of ``roots``. ``nodes`` lists all theirs, after their operands."""
    copies: dict[Exp, Exp] = {}
    for node in nodes:
        copy = over_copies(node, copies)
        if node._is_composite:
            copy = module_beside(node, "formula", "cython").formula(copy)
        if copy is not node:
            copies[node] = copy
    return _without_repeats([copies.get(root, root) for root in roots])


def _without_repeats(roots: list[Exp]) -> list[Exp]:
    """Eliminate common subexpressions: a norm and its gradient share statistics."""
    copies: dict[Exp, Exp] = {}
    first: dict[tuple[Any, ...], Exp] = {}
    for node in postorder_of_all(roots):
        copy = over_copies(node, copies)
        if node._is_built_in and not isinstance(node, Tensor):
            key = (node._sign(), _number(node), *map(id, copy._operands))
            copy = first.setdefault(key, copy)
        if copy is not node:
            copies[node] = copy
    return [copies.get(root, root) for root in roots]


def _number(node: Exp) -> Any:
    """Two symbols may differ in a later run, even if they are equal in this one."""
    number = getattr(node, node._number_name) if node._number_name else None
    return id(number) if type(number) is Symbol else repr(number)
