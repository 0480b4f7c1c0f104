"""``Symbol``: a number whose value is given only when a program runs.

A program is planned with a symbol for each of its numbers. ``compile`` passes a
subclass for each float argument, which takes down what is done to it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


class Symbol:
    """Stands for number ``_place`` of a program. ``_value`` is one example of it."""

    __slots__ = ("_place", "_value")

    def __init__(self, place: int, value: Any) -> None:
        self._place, self._value = place, value

    def _applied(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call a function whose result holds for any value, as a check of type does."""
        return function(*map(value_of, arguments))

    def _as(self, scalar_type: type) -> Any:
        """Round it to a NumPy type. A program does that as it runs."""
        return self

    def _fixed(self) -> Any:
        """Return the value, on which something is going to depend."""
        raise AssertionError("a program must not depend on its numbers")

    def __repr__(self) -> str:
        return str(self._value)


def value_of(number: Any) -> Any:
    """Return a number itself, or a symbol's example."""
    return number._value if isinstance(number, Symbol) else number


def holds(test: Callable[..., Any], *arguments: Any) -> bool:
    """Call ``test``. If it is given a float of ``compile``, each replay does so too."""
    for argument in arguments:
        if isinstance(argument, Symbol):
            return bool(argument._applied(test, arguments))
    return bool(test(*arguments))


def fixed(number: Any) -> Any:
    """Return a number's value. ``compile`` then replays only for that same value."""
    return number._fixed() if isinstance(number, Symbol) else number
