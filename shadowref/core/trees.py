"""Walking *trees*: lists, tuples and dicts, nested to any depth, and their *leaves*."""

import operator
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

#: The keys and positions that lead from the top of a tree to a leaf.
Path: TypeAlias = tuple[Any, ...]


def is_container(value: Any) -> bool:
    """Tell whether a value is any kind of list, tuple or mapping."""
    return isinstance(value, list | tuple | Mapping)


def is_plain_container(value: Any) -> bool:
    """Tell whether it is one that :func:`mapped` gives back in the same type."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_make")
    return type(value) in (list, tuple, dict, OrderedDict) or is_named_tuple


def mapped(
    change: Callable[[Any, Path], Any],
    tree: Any,
    is_branch: Callable[[Any], bool] = is_container,
    path: Path = (),
) -> Any:
    """Copy a tree, with ``change(leaf, path)`` in place of each leaf."""
    if not is_branch(tree):
        return change(tree, path)
    pairs = tree.items() if isinstance(tree, Mapping) else enumerate(tree)
    items = [mapped(change, item, is_branch, (*path, key)) for key, item in pairs]
    return rebuilt(tree, items)


def replaced(change: Callable[[Any], Any], tree: Any) -> Any:
    """Change the leaves of plain containers. One with no new leaf is not copied."""
    if not is_plain_container(tree):
        return change(tree)
    old = list(tree.values() if isinstance(tree, dict) else tree)
    new = [replaced(change, item) for item in old]
    return tree if all(map(operator.is_, old, new)) else rebuilt(tree, new)


def rebuilt(container: Any, items: list[Any]) -> Any:
    """Return a container like this one, with other items or values."""
    if isinstance(container, Mapping):
        kind = OrderedDict if isinstance(container, OrderedDict) else dict
        return kind(zip(container, items, strict=True))
    return getattr(container, "_make", type(container))(items)


def leaves(tree: Any, is_branch: Callable[[Any], bool] = is_container) -> list[Any]:
    """List the leaves, in the order in which :func:`mapped` meets them."""
    found: list[Any] = []
    mapped(lambda leaf, _: found.append(leaf), tree, is_branch)
    return found


def named(name: str, path: Path) -> str:
    """Spell a leaf as its user would, such as ``wrt['dense'][0]``."""
    return name + "".join(f"[{key!r}]" for key in path)
