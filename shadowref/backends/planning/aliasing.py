"""When may a pass write straight into memory that it also reads?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.backends.planning.passes import Pass
from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.layout import SOMEWHERE
from shadowref.core.signatures import Signature

#: How a tensor lies against the destination: with no byte in common, with each index
#: naming the same bytes in both, or in any other way.
APART, SAME, OVERLAPPING = range(3)
#: Deciding exactly is NP-complete. Past this much search, assume an overlap.
_MAX_WORK: Any = 200
#: Past this many strided pairs, the remembered answers are forgotten.
_MAX_ANSWERS = 2**10
_answers: dict[tuple[Signature, Signature, int], int] = {}


def relation(tensor: Signature, target: Signature, distance: int) -> int:
    """Compare a tensor with a destination that starts ``distance`` bytes after it."""
    if distance + target.start >= tensor.end or tensor.start >= distance + target.end:
        return APART
    key = tensor, target, distance
    answer = _answers.get(key)
    if answer is None:
        if len(_answers) >= _MAX_ANSWERS:
            _answers.clear()
        answer = _answers[key] = _interleaved_relation(*key)
    return answer


def _interleaved_relation(tensor: Signature, target: Signature, distance: int) -> int:
    """Two columns of a matrix span the same bytes, and still have none in common."""
    assert tensor.layout is not None
    assert target.layout is not None
    if tensor.layout.device != target.layout.device:
        return APART
    one = tensor.layout.at(SOMEWHERE)
    other = target.layout.at(SOMEWHERE + distance)
    if one.__array_interface__ == other.__array_interface__:
        return SAME
    return OVERLAPPING if np.may_share_memory(one, other, _MAX_WORK) else APART


class Aliasing:
    """How each of a template's tensors lies against the destination."""

    def __init__(self, tensors: Sequence[Exp], relations: Sequence[int]) -> None:
        self._tensors, self._relations = tensors, relations

    def of(self, node: Exp) -> int:
        """Answer for any node, even a part that narrowing has cut from a tensor."""
        if not isinstance(node, Placeholder):
            return APART
        whole, found = self._tensors[node._buffer], self._relations[node._buffer]
        return OVERLAPPING if found == SAME and node is not whole else found

    def allows_writing(self, step: Pass) -> bool:
        """Tell whether ``step`` reads no element of the destination after writing it.

        That holds if it reads them only through maps, at the index being written.
        """
        shared = [node for node in step.inputs if self.of(node) != APART]
        moved: set[Exp] = set()
        for node in reversed(step.fused):
            if node in moved or node.kind is not Kind.MAPPER:
                moved.update(node._operands)
        return all(self.of(node) == SAME and node not in moved for node in shared)
