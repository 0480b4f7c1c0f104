"""Evaluating a whole expression with the reference."""

from shadowref.backends.reference.elements import Reader, reading
from shadowref.core import Exp, Tensor
from shadowref.core.allocation import host_empty
from shadowref.core.families import indices_of
from shadowref.core.graph import postorder_of_all
from shadowref.core.indices import as_index, indices_in
from shadowref.core.selections import whole


def check() -> None:
    """Do nothing: this back end needs only Python."""


def machine() -> None:
    """Return no machine: this back end reads the expressions themselves."""


def assign(results: list[Tensor], roots: list[Exp]) -> None:
    """Fill ``results``, but only once every element is known: they may be operands."""
    arrays = [host_empty(root.shape, root.dtype) for root in roots]
    with reading(reader := Reader()):
        for node in postorder_of_all(roots):
            for name, operand, valid in indices_of(node):
                for index in indices_in(whole(operand)):
                    value = reader.read(operand, index)
                    as_index(value, valid.stop, node._label(), name, valid.start)
        for array, root in zip(arrays, roots, strict=True):
            for index in indices_in(whole(root)):
                array[index] = reader.read(root, index)
                if root is roots[-1]:  # nothing will read it again
                    reader.memo.pop((root, index), None)
    for result, array in zip(results, arrays, strict=True):
        result._data[...] = array
