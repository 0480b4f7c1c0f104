"""Choosing one element from each row."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index


class MatChooseRowElementExp(IndexedExp):
    """The lazy result of :func:`mat_choose_row_element`.

    Attributes
    ----------
    src : Exp
        The matrix.
    index : Exp
        The column to choose in each row.
    """

    _function = "mat_choose_row_element"
    _operand_names = ("src", "index")

    def __init__(self, src: Operand, index: Operand) -> None:
        call = Call("mat_choose_row_element")
        self.src = call.as_stored("src", src, "..., columns")
        self.index = call.indices("index", call.per_row("index", index, self.src))
        super().__init__(self.index.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        chosen = self.index.at(*index)
        column = as_index(chosen, self.src.shape[-1], self._label(), "index")
        return self.src.at(*index, column)

    def _indices(self) -> Indices:
        return Indices("index", self.index, range(self.src.shape[-1]))


def mat_choose_row_element(src: Operand, index: Operand) -> MatChooseRowElementExp:
    r"""Pick one element from each row, such as the probability of the right class.

    .. math:: out[y] = src[y,\; index[y]]

    Parameters
    ----------
    src : Exp or array_like, shape (..., columns)
    index : Exp or array_like, shape (...)
        The column to pick in each row: whole numbers from 0 to ``columns - 1``. Any
        other value raises ``IndexError`` at evaluation.

    Returns
    -------
    MatChooseRowElementExp
        Lazy, with the shape of ``index`` and the dtype of ``src``.

    Examples
    --------
    >>> sr.mat_choose_row_element([[1, 2], [3, 4]], [1, 0]).numpy()
    array([2, 3])
    """
    return MatChooseRowElementExp(src, index)
