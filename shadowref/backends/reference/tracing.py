"""Recording which elements the reference reads on its way to one."""

import math
from collections.abc import Callable
from typing import Any

from shadowref.backends.reference.elements import Element, Reader, reading
from shadowref.core import Exp, Index, Scalar, Tensor


class _OutOfReads(BaseException):
    """Abandons an element. Not an ``Exception``, which an ``_at`` might swallow."""


class Trace(Reader):
    """Computes elements, and keeps the graph of reads behind them."""

    def __init__(self) -> None:
        super().__init__()
        #: For each computed element, those that it read, in order and once each.
        self.sources: dict[Element, dict[Element, None]] = {}
        #: The reads so far: a measure of work that is the same on every machine.
        self.spent = 0
        self._limit = math.inf
        self._readers: list[Element] = []

    def follow(self, node: Exp, index: Index, allowance: float = math.inf) -> Scalar:
        """Compute one element, or return ``None`` if it needs too many reads."""
        self._limit = self.spent + allowance
        try:
            with reading(self):
                return self.read(node, index)
        except _OutOfReads:
            return None

    def behind(self, node: Exp, index: Index) -> tuple[dict[Tensor, list[Index]], int]:
        """Return an element's reads of each tensor, and of all nodes together."""
        reads: dict[Tensor, list[Index]] = {}
        found = [(node, index)]
        seen = set(found)
        for element in found:  # which grows as the search goes down
            if isinstance(element[0], Tensor):
                reads.setdefault(element[0], []).append(element[1])
            fresh = [e for e in self.sources.get(element, ()) if e not in seen]
            seen.update(fresh)
            found += fresh
        return reads, len(found)

    def read(self, node: Exp, index: Index) -> Scalar:
        """Note who is asking, then answer."""
        if self.spent >= self._limit:
            raise _OutOfReads
        self.spent += 1
        if self._readers:
            self.sources[self._readers[-1]][node, index] = None
        value = self.memo[node, index] = super().read(node, index)
        return value

    def remember(self, method: Callable[..., Any], node: Exp, arguments: Index) -> Any:
        """Remember nothing, so that each element shows all that it depends on."""
        return method(node, *arguments)

    def _compute(self, node: Exp, index: Index) -> Scalar:
        self.sources.setdefault((node, index), {})
        self._readers.append((node, index))
        try:
            return super()._compute(node, index)
        finally:
            self._readers.pop()
