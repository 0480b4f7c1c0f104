"""``Slot``: a place that holds one value, as a variable or an attribute does."""

from collections.abc import Callable
from functools import partial
from operator import is_, setitem
from typing import Any, NamedTuple

from shadowref.core import trees

#: What an empty slot reads as.
_MISSING = object()


class Slot(NamedTuple):
    """``read`` is a compiled function where possible, since every replay calls it."""

    name: str
    read: Callable[[], Any]
    write: Callable[[Any], Any]


def entry(name: str, mapping: dict[Any, Any], key: Any) -> Slot:
    """Return the slot ``mapping[key]``."""
    read = partial(dict.get, mapping, key, _MISSING)
    return Slot(name, read, partial(dict.__setitem__, mapping, key))


def item(name: str, sequence: Any, place: int) -> Slot:
    """Return the slot ``sequence[place]``."""

    def read() -> Any:
        return sequence[place] if place < len(sequence) else _MISSING

    return Slot(name, read, partial(setitem, sequence, place))


def attribute(name: str, owner: Any, key: str) -> Slot:
    """Return the slot of an attribute that lies in no dict."""
    read = partial(getattr, owner, key, _MISSING)
    return Slot(name, read, partial(object.__setattr__, owner, key))


def member(cls: type, key: str) -> Slot:
    """Return the slot of a class's own attribute."""
    read = partial(vars(cls).get, key, _MISSING)
    return Slot(f"{cls.__name__}.{key}", read, partial(type.__setattr__, cls, key))


def replaced_within(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change a slot's value, also inside what has no slots of its own."""
    if type(value) is partial:
        old = (value.func, *value.args)
        new = replaced_within(old, change)
        return value if new is old else partial(*new, **value.keywords)
    if not isinstance(value, tuple):
        return change(value)
    items = [replaced_within(item, change) for item in value]
    return value if all(map(is_, items, value)) else trees.rebuilt(value, items)
