"""Replacing one element in each row."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index


class MatFillRowElementExp(IndexedExp):
    """The lazy result of :func:`mat_fill_row_element`.

    Attributes
    ----------
    src : Exp
        The matrix.
    val : Exp
        The new element of each row.
    index : Exp
        The column to replace in each row.
    """

    _function = "mat_fill_row_element"
    _operand_names = ("src", "val", "index")

    def __init__(self, src: Operand, val: Operand, index: Operand) -> None:
        call = Call("mat_fill_row_element")
        self.src = call.operand("src", src, "..., columns")
        self.val = call.per_row("val", val, self.src)
        self.index = call.indices("index", call.per_row("index", index, self.src))
        super().__init__(self.src.shape, call.same_dtype(src=self.src, val=self.val))

    def _at(self, index: Index) -> Scalar:
        *row, x = index
        column = as_index(self.index.at(*row), self.shape[-1], self._label(), "index")
        return self.val.at(*row) if x == column else self.src.at(*index)

    def _indices(self) -> Indices:
        return Indices("index", self.index, range(self.shape[-1]))

    def _fan_in(self) -> list[float]:
        return [1, 1 / (self.shape[-1] or 1), 1]


def mat_fill_row_element(
    src: Operand, val: Operand, index: Operand
) -> MatFillRowElementExp:
    r"""Copy a matrix, with one element of each row replaced.

    .. math:: out[y, x] = val[y] \text{ if } x = index[y] \text{, else } src[y, x]

    Parameters
    ----------
    src : Exp or array_like, shape (..., columns)
    val : Exp or array_like, shape (...)
        The new element of each row, in the dtype of ``src``.
    index : Exp or array_like, shape (...)
        The column to replace in each row: whole numbers from 0 to ``columns - 1``. Any
        other value raises ``IndexError`` at evaluation.

    Returns
    -------
    MatFillRowElementExp
        Lazy, with the shape and dtype of ``src``, which is not changed.

    Examples
    --------
    >>> sr.mat_fill_row_element([[1, 2], [3, 4]], [8, 9], [1, 0]).numpy()
    array([[1, 8],
           [9, 4]])
    """
    return MatFillRowElementExp(src, val, index)
