"""Einstein's summation: any sum of products, spelled with a letter for each axis."""

import math

from shadowref.core import Call, Index, Operand, Scalar, dtypes
from shadowref.core.families import CompositeExp
from shadowref.core.indices import broadcast_index, indices_in
from shadowref.core.reducers import SUM
from shadowref.expr.products.einsum.subscripts import parsed


class EinsumExp(CompositeExp):
    """The lazy result of :func:`einsum`.

    Attributes
    ----------
    subscripts : str
        As given.
    """

    _function = "einsum"
    _parameter_names = ("_axes",)

    def __init__(self, subscripts: str, *operands: Operand) -> None:
        call = Call("einsum")
        if not isinstance(subscripts, str):
            raise TypeError(
                "einsum: subscripts must be a string such as 'ij,jk->ik', not "
                f"{type(subscripts).__name__}"
            )
        self._operands = tuple(call.operand("an operand", e) for e in operands)
        self.subscripts = subscripts
        self._axes = parsed(subscripts, tuple(e.shape for e in self._operands))
        dtype = call.summable(dtypes.promoted(*(e.dtype for e in self._operands)))
        super().__init__(
            map(dict(self._axes.extents).__getitem__, self._axes.output), dtype
        )

    def _at(self, index: Index) -> Scalar:
        inputs, output, extents = self._axes
        summed = {label: range(n) for label, n in extents if label not in output}
        terms = []
        for others in indices_in([*summed.values()]):
            at = dict(zip([*output, *summed], [*index, *others], strict=True))
            factors = (
                e.at(*broadcast_index([at[label] for label in labels], e.shape))
                for e, labels in zip(self._operands, inputs, strict=True)
            )
            terms.append(math.prod(dtypes.cast(x, self.dtype).item() for x in factors))
        return SUM.reduce(terms, self.dtype)


def einsum(subscripts: str, *operands: Operand) -> EinsumExp:
    r"""Multiply operands and sum over some axes, as ``np.einsum`` does.

    .. math:: out[i, k] = \sum_j a[i, j] \; b[j, k] \text{, for ij,jk->ik}

    Parameters
    ----------
    subscripts : str
        A letter for each axis of each operand, with commas between the operands, and
        after ``->`` the letters of the result. Axes with the same letter go together,
        and those that the result lacks are summed over. ``...`` stands for any other
        axes. With no ``->``, the result has the letters that occur once, in the order
        of the alphabet.
    *operands : Exp or array_like
        One for each group of letters.

    Returns
    -------
    EinsumExp
        Lazy, in the promoted dtype. It runs as matrix products of two operands at a
        time, in an order that keeps the work small.

    Examples
    --------
    >>> sr.einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1]).numpy()
    array([12, 34])
    """
    return EinsumExp(subscripts, *operands)
