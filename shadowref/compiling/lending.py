"""Giving a function its caller's own lists and dicts, with tensors for their arrays.

A copy would not do. The function may reach the same dict by another name, such as a
global, and must see there what it has written here. So the arrays are replaced where
they lie, and put back when the last call that uses their container ends.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from shadowref.compiling.arguments import is_array, is_float
from shadowref.core import trees

#: By the ``id`` of a replacement: it, and what it replaced.
_Originals = dict[int, tuple[Any, Any]]


@dataclass
class _Loan:
    """A list or a dict that some calls are using. There may be one in each thread."""

    container: Any
    calls: int = 0
    originals: _Originals = field(default_factory=dict)


_loans: dict[int, _Loan] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@contextmanager
def lent(given: Any, as_tensor: Callable[[Any], Any]) -> Iterator[Any]:
    """Give a tree with tensors for its arrays, until the block ends."""
    borrower = _Borrower(as_tensor)
    try:
        with _lock:
            converted = borrower.converted(given)
        yield converted
    finally:
        with _lock:
            borrower.give_back()


def _replace_items(container: Any, change: Callable[[Any], Any]) -> None:
    pairs = container.items() if isinstance(container, dict) else enumerate(container)
    for key, item in list(pairs):
        if (new := change(item)) is not item:
            container[key] = new


class _Borrower:
    """One call."""

    def __init__(self, as_tensor: Callable[[Any], Any]) -> None:
        self._as_tensor = as_tensor
        self._loans: list[_Loan] = []
        self._originals: _Originals = {}

    def converted(self, value: Any) -> Any:
        new = value
        if not trees.is_plain_container(value):
            if is_array(value) and not is_float(value):
                new = self._as_tensor(value)
        elif isinstance(value, tuple):
            items = [self.converted(item) for item in value]
            if any(a is not b for a, b in zip(items, value, strict=True)):
                new = trees.rebuilt(value, items)
        else:
            self._borrow(value)
        if new is not value:
            self._originals[id(new)] = new, value
        return new

    def _borrow(self, container: Any) -> None:
        loan = _loans.setdefault(id(container), _Loan(container))
        loan.calls += 1
        self._loans.append(loan)
        _replace_items(container, self.converted)

    def give_back(self) -> None:
        for loan in self._loans:
            loan.calls -= 1
            if loan.calls:  # the last call must know what this one replaced
                loan.originals |= self._originals
            else:
                del _loans[id(loan.container)]
                self._originals |= loan.originals
                _replace_items(loan.container, self._original)

    def _original(self, value: Any) -> Any:
        return self._originals.get(id(value), (value, value))[1]
