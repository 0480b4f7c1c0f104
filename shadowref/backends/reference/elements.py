"""Computing single elements. Memory, depth and tracing live here, not in ``_at``."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from shadowref.core import Exp, Index, Scalar, Tensor, ops, recording

Element: TypeAlias = tuple[Exp, Index]

# Each level of nesting takes up to eight Python frames, of the usual thousand.
_UNWIND_TO, _UNWIND_FROM = 32, 64


class _TooDeep(BaseException):
    """Unwinds the stack, carrying the element to start again from.

    Not an ``Exception``, so that no handler in a user's ``_at`` swallows it.
    """


class Reader:
    """Computes each element of each node once, however many times it is asked for.

    Without that, twelve stacked 3x3 pools would cost ``9**12`` reads per element.
    """

    def __init__(self) -> None:
        self.memo: dict[Element, Scalar] = {}
        self._remembered: dict[tuple[Any, ...], Any] = {}
        self._depth = 0
        self._host_copies: dict[Tensor, Tensor] = {}

    def read(self, node: Exp, index: Index) -> Scalar:
        """Return the element of ``node`` at a checked ``index``."""
        if isinstance(node, Tensor):
            return (node if node._device == "cpu" else self._nearby(node))._at(index)
        known = self.memo.get((node, index))
        if known is not None:
            return known
        if self._depth == _UNWIND_FROM:
            raise _TooDeep(node, index)
        if self._depth == _UNWIND_TO:
            return self._compute_deepest_first(node, index)
        return self._compute(node, index)

    def remember(self, method: Callable[..., Any], node: Exp, arguments: Index) -> Any:
        """Return what a node's method gives, such as a row's statistics."""
        key = method, node, arguments
        if key not in self._remembered:
            self._remembered[key] = method(node, *arguments)
        return self._remembered[key]

    def _nearby(self, tensor: Tensor) -> Tensor:
        """Fetch a device tensor once, unless it is so large that a few reads win."""
        if tensor not in self._host_copies:
            self._host_copies[tensor] = (
                tensor.to("cpu") if tensor.size < 2**22 else tensor
            )
        return self._host_copies[tensor]

    def _compute(self, node: Exp, index: Index) -> Scalar:
        self._depth += 1
        try:
            value = self.memo[node, index] = node.dtype.type(node._at(index))
        finally:
            self._depth -= 1
        return value

    def _compute_deepest_first(self, node: Exp, index: Index) -> Scalar:
        """Stand in for a deeper stack: a retry finds its operands in the memo."""
        waiting: list[Any] = [(node, index)]
        while waiting:
            try:
                self._compute(*waiting[-1])
            except _TooDeep as deeper:
                waiting.append(deeper.args)
            else:
                waiting.pop()
        return self.memo[node, index]


_reader: ContextVar[Reader | None] = ContextVar("reader", default=None)


@contextmanager
def reading(reader: Reader) -> Iterator[None]:
    """Send every ``Exp.at`` in the block through ``reader``."""
    ops.refuse_evaluation_inside_an_op()
    recording.note_reading()
    token = _reader.set(reader)
    try:
        with np.errstate(all="ignore"):  # overflow and NaN are results, not warnings
            yield
    finally:
        _reader.reset(token)


def element(node: Exp, index: tuple[Any, ...]) -> Scalar:
    """Carry out ``node.at(*index)``, from a user or from another node's ``_at``."""
    reader = _reader.get()
    if reader is not None:
        return reader.read(node, checked(node, index, lowest=0))
    with reading(reader := Reader()):
        return reader.read(node, checked(node, index))


def remember(method: Callable[..., Any], node: Exp, arguments: Index) -> Any:
    """Carry out a call of a ``remembered`` method, from the node's own ``_at``."""
    return (_reader.get() or Reader()).remember(method, node, arguments)


def checked(node: Exp, index: tuple[Any, ...], lowest: int = -1) -> Index:
    """Check an index. Users may count from the end; in an ``_at`` that hides bugs."""
    shape = node.shape
    if len(index) == len(shape):
        for i, extent in zip(index, shape):  # noqa: B905
            if type(i) is not int or not 0 <= i < extent:
                break
        else:
            return index
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    whole = tuple(operator.index(i) for i in index)
    if len(whole) != len(shape) or not all(
        lowest * extent <= i < extent for i, extent in zip(whole, shape, strict=True)
    ):
        raise IndexError(f"index {whole} is outside {node._label()}, of shape {shape}")
    return tuple(i % extent for i, extent in zip(whole, shape, strict=True))
