"""Checking that Python state has not changed. ``setup.py`` compiles this module."""

from collections.abc import Callable
from typing import Any

import numpy as np

_BY_VALUE = int, str, bytes, range, slice


class Guards:
    """Some places in the program's state, and what each held when it was added."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.reads: list[Callable[[], Any]] = []
        self.values: list[Any] = []

    def add(self, name: str, read: Callable[[], Any]) -> Any:
        """Guard what ``read`` returns, and return that."""
        value = read()
        self.names.append(name)
        self.reads.append(read)
        self.values.append(value)
        return value

    def hold(self) -> bool:
        """Tell whether every place holds what it did."""
        try:
            for place in range(len(self.reads)):
                value = self.reads[place]()
                if value is not self.values[place] and not same(
                    value, self.values[place]
                ):
                    return False
        except ValueError:  # a closure's variable has been deleted
            return False
        return True

    def changes(self) -> list[tuple[str, Any]]:
        """List the places that have changed: the name of each, and what it held."""
        found = []
        for name, read, value in zip(self.names, self.reads, self.values, strict=True):
            alone = Guards()
            alone.reads, alone.values = [read], [value]
            if not alone.hold():
                found.append((name, value))
        return found


def same(one: Any, other: Any) -> bool:
    """Tell whether no program could behave differently on one than on the other."""
    kind = type(one)
    if one is other or kind is not type(other):
        return one is other
    if kind is tuple:
        return _same_items(one, other)
    if kind is float:  # 0.0 == -0.0, and a NaN does not equal itself
        return bool(one.hex() == other.hex())
    if isinstance(one, np.generic):
        return bool(one.tobytes() == other.tobytes())
    return kind in _BY_VALUE and bool(one == other)


def _same_items(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    if len(one) != len(other):
        return False
    for place in range(len(one)):
        if one[place] is not other[place] and not same(one[place], other[place]):
            return False
    return True
