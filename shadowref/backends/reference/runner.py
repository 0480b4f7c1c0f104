"""Evaluating a whole expression with the reference."""

from collections.abc import Iterator
from itertools import product

from shadowref.backends.reference.elements import Reader, reading
from shadowref.core import Exp, Index, Tensor
from shadowref.core.allocation import host_empty
from shadowref.core.graph import postorder
from shadowref.core.indices import as_index


def check() -> None:
    """Do nothing: this back end needs only Python."""


def assign(target: Tensor, root: Exp) -> None:
    """Fill ``target``, but only once every element is known: ``root`` may read it."""
    result = host_empty(root.shape, root.dtype)
    with reading(reader := Reader()):
        for node in postorder(root):
            for name, operand, limit in node._index_operands():
                for index in _indices(operand):
                    as_index(reader.read(operand, index), limit, node._label(), name)
        for index in _indices(root):
            result[index] = reader.read(root, index)
            reader.memo.pop((root, index), None)  # nothing reads the root
    target._data[...] = result


def _indices(node: Exp) -> Iterator[Index]:
    return product(*map(range, node.shape)) if node.size else iter(())
