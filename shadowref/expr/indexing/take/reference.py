"""Looking rows up by index, as an embedding does."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index


class TakeExp(IndexedExp):
    """The lazy result of :func:`take`.

    Attributes
    ----------
    index : Exp
        Which rows to take.
    src : Exp
        The table.
    """

    _function = "take"
    _operand_names = ("index", "src")

    def __init__(self, index: Operand, src: Operand) -> None:
        call = Call("take")
        self.index = call.indices("index", call.operand("index", index))
        self.src = call.as_stored("src", src, "rows, ...")
        super().__init__(self.index.shape + self.src.shape[1:], self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        which, rest = index[: self.index.ndim], index[self.index.ndim :]
        row = as_index(self.index.at(*which), self.src.shape[0], "take", "index")
        return self.src.at(row, *rest)

    def _indices(self) -> Indices:
        return Indices("index", self.index, range(self.src.shape[0]))


def take(index: Operand, src: Operand) -> TakeExp:
    r"""Pick rows of a table.

    .. math:: out[y, x] = src[index[y],\; x]

    Parameters
    ----------
    index : Exp or array_like
        Row numbers from 0 to ``rows - 1``, in any shape, as integers or as floats that
        hold whole numbers. Any other value raises ``IndexError`` at evaluation. Unlike
        in NumPy, a negative index does not count from the end.
    src : Exp or array_like, shape (rows, ...)

    Returns
    -------
    TakeExp
        Lazy, of shape ``index.shape + src.shape[1:]``. :func:`take_grad` gives its
        gradient.

    Examples
    --------
    >>> sr.take([2, 0], [[1, 2], [3, 4], [5, 6]]).numpy()
    array([[5, 6],
           [1, 2]])
    """
    return TakeExp(index, src)
