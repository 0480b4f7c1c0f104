"""``Region``: the bytes that a tensor shows. ``setup.py`` compiles this module."""

from typing import Any

import numpy as np

from shadowref.core.layout import SOMEWHERE
from shadowref.core.signatures import Signature

#: How a tensor lies against another: with no byte in common, with each index naming
#: the same bytes in both, or in any other way.
APART, SAME, OVERLAPPING = range(3)
#: Deciding exactly is NP-complete. Past this much search, assume an overlap.
_MAX_WORK: Any = 200
#: Past this many strided pairs, the remembered answers are forgotten.
_MAX_ANSWERS = 2**10
_answers: dict[tuple[Signature, Signature, int], int] = {}


class Region:
    """Elements that lie as ``signature`` says, the first of them at ``address``.

    ``history`` is a weak reference to the ``History`` of the tensor that they are in.
    With no signature, it stands for any of the bytes from ``start`` to ``end``.
    """

    def __init__(self, history: Any, address: int, signature: Any) -> None:
        self.history, self.address, self.signature = history, address, signature
        self.start = self.end = address
        self.is_dense = False
        #: What ``compile`` knows the tensor's layout by, once it has been an argument.
        self.key: str | None = None
        if signature is not None:
            self.start += signature.start
            self.end += signature.end
            self.is_dense = signature.is_dense

    def relation(self, other: "Region") -> int:
        """Return ``APART``, ``SAME`` or ``OVERLAPPING``."""
        if max(self.start, other.start) >= min(self.end, other.end):
            return APART
        if self.signature is None or other.signature is None:
            return OVERLAPPING
        if self.address == other.address and self.signature is other.signature:
            return SAME
        key = self.signature, other.signature, other.address - self.address
        answer = _answers.get(key)
        if answer is None:
            if len(_answers) >= _MAX_ANSWERS:
                _answers.clear()
            answer = _answers[key] = _interleaved_relation(*key)
        return answer

    def overlaps(self, other: "Region") -> bool:
        """Tell whether they may have a byte in common."""
        if max(self.start, other.start) >= min(self.end, other.end):
            return False
        return (self.is_dense and other.is_dense) or self.relation(other) != APART

    def covers(self, other: "Region") -> bool:
        """Tell whether it is sure to have every byte of ``other``."""
        if other.start < self.start or self.end < other.end:
            return False
        return self.is_dense or self.relation(other) == SAME


def hull(regions: list[Region]) -> Region:
    """Return one region around several of one tensor."""
    around = Region(regions[0].history, min([r.start for r in regions]), None)
    around.end = max([r.end for r in regions])
    return around


def _interleaved_relation(first: Signature, second: Signature, distance: int) -> int:
    """Two columns of a matrix span the same bytes, and still have none in common."""
    assert first.layout is not None
    assert second.layout is not None
    if first.layout.device != second.layout.device:
        return APART  # uncounted: a GPU would have to use the host's addresses
    one = first.layout.at(SOMEWHERE)
    other = second.layout.at(SOMEWHERE + distance)
    if one.__array_interface__ == other.__array_interface__:
        return SAME
    return OVERLAPPING if np.may_share_memory(one, other, _MAX_WORK) else APART
