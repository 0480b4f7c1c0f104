"""When may a pass write straight into memory that it also reads?"""

from collections.abc import Sequence

from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.tracking.regions import APART, OVERLAPPING, SAME


class Aliasing:
    """How each of a template's tensors lies against the destination."""

    def __init__(self, tensors: Sequence[Exp], relations: Sequence[int]) -> None:
        self._tensors, self._relations = tensors, relations

    def of(self, node: Exp) -> int:
        """Answer for any node, even a part that narrowing has cut from a tensor."""
        if not isinstance(node, Placeholder) or node._layout.is_constant:
            return APART
        whole, found = self._tensors[node._buffer], self._relations[node._buffer]
        return OVERLAPPING if found == SAME and node is not whole else found

    def allows_writing(self, fused: list[Exp], inputs: list[Exp]) -> bool:
        """Tell whether a pass reads no element of the destination after writing it.

        That holds if it reads them only through maps, at the index being written.
        """
        shared = [node for node in inputs if self.of(node) != APART]
        moved: set[Exp] = set()
        for node in reversed(fused):
            if node in moved or node.kind is not Kind.MAPPER:
                moved.update(node._operands)
        return all(self.of(node) == SAME and node not in moved for node in shared)
