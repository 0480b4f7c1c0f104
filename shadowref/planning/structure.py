"""The *structure* of some expressions: all about them but their data.

Evaluations of one structure share a program. Each hands it its own tensors and numbers,
in the order in which ``scan`` meets them. ``setup.py`` compiles this module.
"""

from collections.abc import Sequence
from typing import Any

from shadowref.core import Exp, Placeholder, Tensor
from shadowref.core.graph import postorder_of_all
from shadowref.core.symbols import Symbol, value_of


def scan(roots: Sequence[Exp]) -> tuple[list[Any], list[Tensor], list[Any], list[Exp]]:
    """Return the structure, the tensors, the numbers, and every node.

    The structure lists the nodes breadth first, each as its signature and then its
    operands' places in that list. So it also shows which nodes are shared.
    """
    structure: list[Any] = [len(roots)]
    tensors: list[Any] = []
    numbers = []
    nodes: list[Exp] = []
    places: dict[Exp, int] = {}
    _number(tuple(roots), structure, nodes, places)
    for node in nodes:  # which grows
        signature = node._signature or node._sign()
        structure.append(signature)
        if signature.layout is not None:
            tensors.append(node)
            continue
        if signature.number_name is not None:
            numbers.append(getattr(node, signature.number_name))
        _number(node._operands, structure, nodes, places)
    return structure, tensors, numbers, nodes


def _number(
    met: tuple[Exp, ...], structure: list[Any], nodes: list[Exp], places: dict[Exp, int]
) -> None:
    for node in met:
        place = places.get(node)
        if place is None:
            place = places[node] = len(nodes)
            nodes.append(node)
        structure.append(place)


def template(roots: Sequence[Exp]) -> list[Exp]:
    """Copy expressions without their data, so that no program can depend on it.

    Tensor ``i`` becomes a placeholder in buffer ``i``, and number ``i`` a symbol.
    """
    _, tensors, numbers, _ = scan(roots)
    return substituted(
        roots,
        [Placeholder(i, tensor._sign().layout) for i, tensor in enumerate(tensors)],
        _symbols(numbers),
    )


def with_symbols(roots: Sequence[Exp]) -> list[Exp]:
    """Copy expressions with a symbol for each number, but with their own tensors."""
    _, tensors, numbers, _ = scan(roots)
    return substituted(roots, tensors, _symbols(numbers))


def _symbols(numbers: Sequence[Any]) -> list[Symbol]:
    return [Symbol(i, value_of(number)) for i, number in enumerate(numbers)]


def substituted(
    roots: Sequence[Exp], tensors: Sequence[Tensor], numbers: Sequence[Any]
) -> list[Exp]:
    """Return expressions of the same structure, with other tensors and numbers."""
    _, old_tensors, _, nodes = scan(roots)
    copies: dict[Exp, Exp] = dict(zip(old_tensors, tensors, strict=True))
    holders = [node for node in nodes if node._sign().number_name is not None]
    new_numbers = dict(zip(holders, numbers, strict=True))
    for node in postorder_of_all(roots):
        if node not in copies:
            name = node._sign().number_name
            changes = {} if name is None else {name: new_numbers[node]}
            copies[node] = node._over(*[copies[e] for e in node._operands], **changes)
    return [copies[root] for root in roots]
