"""Walking an expression. Nothing here recurses, so depth is never a limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shadowref.core.exp import Exp

_REPR_DEPTH = 6
_REPR_NODES = 40


def postorder(
    root: Exp, operands: Callable[[Exp], Iterable[Exp]] = attrgetter("_operands")
) -> list[Exp]:
    """List every node once, each after its operands."""
    return postorder_of_all([root], operands)


def postorder_of_all(
    roots: Iterable[Exp],
    operands: Callable[[Exp], Iterable[Exp]] = attrgetter("_operands"),
) -> list[Exp]:
    """Do the same for several expressions, which may share nodes."""
    order: list[Exp] = []
    seen: set[Exp] = set()
    path: list[tuple[Exp | None, Iterator[Exp]]] = [(None, iter(roots))]
    while path:
        node, remaining = path[-1]
        for operand in remaining:
            if operand not in seen:
                seen.add(operand)
                if below := operands(operand):
                    path.append((operand, iter(below)))
                    break
                order.append(operand)
        else:
            path.pop()
            if node is not None:
                order.append(node)
    return order


def over_copies(node: Exp, copies: Mapping[Exp, Exp]) -> Exp:
    """Rebuild a node over the copies of its operands, if any has one."""
    if any(operand in copies for operand in node._operands):
        return node._over(*[copies.get(e, e) for e in node._operands])
    return node


def replaced(root: Exp, replacements: Mapping[Exp, Exp]) -> Exp:
    """Return a tree in which some nodes have given way to others."""
    copies = dict(replacements)
    for node in postorder(root):
        if node not in replacements and (copy := over_copies(node, copies)) is not node:
            copies[node] = copy
    return copies.get(root, root)


def describe(node: Exp) -> str:
    """Name one node with its type, as in ``pool float32[8, 3, 4, 4]``."""
    return f"{node._label()} {node.dtype}{list(node.shape)}"


def outline(root: Exp) -> str:
    """Draw the top of the tree, one node a line."""
    lines: list[str] = []
    drawn: set[Exp] = set()
    pending = [(root, 0)]
    while pending and len(lines) < _REPR_NODES:
        node, depth = pending.pop()
        line = "  " * depth + describe(node)
        if node._operands and node in drawn:
            line += " (shared, as above)"
        elif node._operands and depth == _REPR_DEPTH:
            line += " ..."
        else:
            drawn.add(node)
            pending += [(operand, depth + 1) for operand in reversed(node._operands)]
        lines.append(line)
    return "\n".join([*lines, "..."] if pending else lines)
