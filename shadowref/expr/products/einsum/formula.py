"""An einsum as matrix products. Each *contracts* two operands into one."""

import math
import string
from typing import NamedTuple

import numpy as np

from shadowref.autodiff.adjoints import in_shape, wide
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator, promoted
from shadowref.expr.products.dot.reference import DotExp
from shadowref.expr.products.einsum.reference import EinsumExp
from shadowref.expr.reductions.reduce.reference import reduce_axes

#: With more operands than this, trying every order would take too long.
_FEW_OPERANDS = 5


class Term(NamedTuple):
    """An operand, and the label of each of its axes."""

    e: Exp
    labels: str

    def arranged(self, labels: str) -> Exp:
        """Return it with its axes in another order."""
        axes = [self.labels.index(label) for label in labels]
        return self.e if labels == self.labels else self.e.transpose(axes)

    def extents(self, labels: str) -> list[int]:
        """List the extents of some of its axes."""
        return [self.e.shape[self.labels.index(label)] for label in labels]


def formula(node: EinsumExp) -> Exp:
    return contracted(node, *node._operands)


def contracted(node: EinsumExp, *operands: Exp) -> Exp:
    """Build the sums of ``node`` from other operands of the same shapes."""
    inputs, output, _ = node._axes
    if not all(e.size for e in operands):
        return full(node.shape, 0, node.dtype)
    pairs = zip(operands, inputs, strict=True)
    terms = [_simplified(Term(in_dtype(e, node.dtype), labels)) for e, labels in pairs]
    for first, second in _order(terms, output):
        b, a = terms.pop(second), terms.pop(first)
        needed = output + "".join(term.labels for term in terms)
        terms.append(_product(a, b, needed))
    last = _summed(terms[0], output)
    kept = "".join(label for label in output if label in last.labels)
    return in_shape(in_dtype(last.arranged(kept), node.dtype), node.shape)


def _simplified(term: Term) -> Term:
    """Drop the axes of extent 1, and take the diagonal where a label repeats."""
    labels = "".join(x for x, n in zip(term.labels, term.e.shape, strict=True) if n > 1)
    e = in_shape(term.e, tuple(n for n in term.e.shape if n > 1))
    for label in labels:
        if labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            others = [axis for axis in range(e.ndim) if axis not in (first, last)]
            squares = e.transpose(*others, first, last)
            e = squares.reshape(*squares.shape[:-2], -1)[..., :: e.shape[first] + 1]
            labels = "".join(labels[axis] for axis in others) + label
    return Term(e, labels)


def _order(terms: list[Term], output: str) -> list[tuple[int, int]]:
    """Have NumPy choose which two to contract next. Their result goes to the end."""
    if len(terms) <= 2:
        return [(0, 1)] * (len(terms) - 1)
    labels = dict.fromkeys("".join(term.labels for term in terms))
    letters = str.maketrans(dict(zip(labels, string.ascii_letters, strict=False)))
    kept = "".join(label for label in output if label in labels)
    subscripts = f"{','.join(term.labels for term in terms)}->{kept}".translate(letters)
    shapes = [np.broadcast_to(0, term.e.shape) for term in terms]
    search = "optimal" if len(terms) <= _FEW_OPERANDS else "greedy"
    (_, *groups), _ = np.einsum_path(subscripts, *shapes, optimize=(search, 2**62))
    if any(len(group) != 2 for group in groups):  # it found nothing to sum over
        return [(0, 1)] * (len(terms) - 1)
    return [(min(group), max(group)) for group in groups]


def _summed(term: Term, needed: str) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    kept = "".join(label for label in term.labels if label in needed)
    return Term(reduce_axes(wide(term.e), "sum", axes), kept) if axes else term


def _product(a: Term, b: Term, needed: str) -> Term:
    """See both as stacks of matrices. A 16-bit result is not rounded yet."""
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    stack, rows, columns, terms = _roles(a, b, needed)
    if rows and columns and needed.index(rows[0]) > needed.index(columns[0]):
        a, b, rows, columns = b, a, columns, rows  # which saves transposing the result
    shape = (*a.extents(stack + rows), *b.extents(columns))
    if not terms:  # nothing is summed, so it is a map
        left = in_shape(
            a.arranged(stack + rows), (*a.extents(stack + rows), *[1] * len(columns))
        )
        right = in_shape(
            b.arranged(stack + columns),
            (*b.extents(stack), *[1] * len(rows), *b.extents(columns)),
        )
        return Term(wide(left) * wide(right), stack + rows + columns)
    left, right = _matrices(a, stack, rows, terms), _matrices(b, stack, terms, columns)
    product = DotExp(left, right, dtype=accumulator(promoted(left.dtype, right.dtype)))
    return Term(in_shape(product, shape), stack + rows + columns)


def _roles(a: Term, b: Term, needed: str) -> tuple[str, ...]:
    """Sort the labels into those of the stack, the rows, the columns and the terms."""
    shared = [label for label in a.labels if label in b.labels]
    groups = (
        [label for label in shared if label in needed],
        [label for label in a.labels if label not in shared],
        [label for label in b.labels if label not in shared],
        [label for label in shared if label not in needed],
    )
    return tuple(map("".join, groups))


def _matrices(term: Term, stack: str, rows: str, columns: str) -> Exp:
    groups = (stack, rows, columns) if stack else (rows, columns)
    shape = tuple(math.prod(term.extents(group)) for group in groups)
    return in_shape(term.arranged(stack + rows + columns), shape)
