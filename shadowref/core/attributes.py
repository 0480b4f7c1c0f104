"""The expressions among a node's attributes: finding, replacing and pickling them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shadowref.core import exp, trees
from shadowref.core.graph import postorder
from shadowref.core.tracking.history import clock

#: A node's class and attributes, or a leaf, which pickles itself.
Record: TypeAlias = "tuple[type[exp.Exp], dict[str, Any]] | exp.Exp"

#: What a copy over other operands drops, because it describes the old ones.
_NOT_INHERITED = "_extras", "_signature", "_scaling", "_is_evaluated", "_source"
#: What means nothing in another process.
_NOT_PICKLED = "_signature", "_mark", "_rebinds", "_source"


@dataclass(frozen=True)
class _Earlier:
    """Stands for the node at ``position`` in the list being pickled."""

    position: int


def expressions_in(values: Iterable[Any]) -> list[exp.Exp]:
    """List the expressions in some values, and in the containers among them."""
    leaves = trees.leaves(list(values), trees.is_plain_container)
    return [leaf for leaf in leaves if isinstance(leaf, exp.Exp)]


def replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Replace each instance of ``kind`` in a value, and in the containers in it."""
    return trees.replaced(lambda x: replace(x) if isinstance(x, kind) else x, value)


def over(node: exp.Exp, operands: tuple[exp.Exp, ...]) -> dict[str, Any]:
    """Return the attributes of a node like ``node`` that reads ``operands``."""
    swaps = dict(zip(node._operands, operands, strict=True))
    if not node._is_built_in:
        state = replaced(vars(node), exp.Exp, lambda old: swaps.get(old, old))
        return {**state, "_operands": operands, "_signature": None}
    # A map also keeps its operands as they were written. Those would be out of date.
    state = {
        name: swaps.get(value) if isinstance(value, exp.Exp) else value
        for name, value in vars(node).items()
        if name not in node._extras and name not in _NOT_INHERITED
    }
    state.update(zip(node._operand_names, operands, strict=False), _operands=operands)
    return state


def _pickled(node: exp.Exp) -> dict[str, Any]:
    """Leave out an expression that a user has attached, which may read this one."""
    return {
        name: value
        for name, value in vars(node).items()
        if name not in _NOT_PICKLED
        and not (name in node._extras and expressions_in([value]))
    }


def flatten(root: exp.Exp) -> list[Record]:
    """Turn a tree into a list, because ``pickle`` would recurse once per level."""
    nodes = postorder(root, lambda node: expressions_in(_pickled(node).values()))
    places = {node: _Earlier(position) for position, node in enumerate(nodes)}
    return [
        (type(node), replaced(_pickled(node), exp.Exp, places.__getitem__))
        if isinstance(node, exp.MakeTensorExp)
        else node
        for node in nodes
    ]


def rebuild(records: list[Record]) -> exp.Exp:
    """Undo :func:`flatten`."""
    nodes: list[exp.Exp] = []
    for record in records:
        if isinstance(record, exp.Exp):
            nodes.append(record)
            continue
        cls, state = record
        node = object.__new__(cls)
        vars(node).update(replaced(state, _Earlier, lambda at: nodes[at.position]))
        vars(node)["_built_at"] = clock.now
        nodes.append(node)
    return nodes[-1]
