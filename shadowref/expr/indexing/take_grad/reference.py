"""The gradient of ``take``."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index, indices_in
from shadowref.core.reducers import SUM


class TakeGradExp(IndexedExp):
    """The lazy result of :func:`take_grad`.

    Attributes
    ----------
    index : Exp
        The rows that were taken.
    src : Exp
        The gradient with respect to each row that was taken.
    input_dim : int
        The number of rows in the table.
    """

    _function = "take_grad"
    _operand_names = ("index", "src")

    def __init__(self, index: Operand, src: Operand, input_dim: int) -> None:
        call = Call("take_grad")
        self.index = call.indices("index", call.operand("index", index))
        self.src = call.one_row_each("src", src, self.index)
        self.input_dim = call.integer("input_dim", input_dim, least=0)
        shape = (self.input_dim, *self.src.shape[self.index.ndim :])
        super().__init__(shape, call.summable(self.src.dtype))

    def _at(self, index: Index) -> Scalar:
        row, *rest = index
        terms = (
            self.src.at(*which, *rest)
            for which in indices_in([range(n) for n in self.index.shape])
            if as_index(self.index.at(*which), self.input_dim, "take_grad", "index")
            == row
        )
        return SUM.reduce(terms, self.dtype)

    def _group_bits(self) -> int:
        """Say how the Cython path groups the indices: by ``index >> bits``.

        Each row is its own group, unless a slice of a vast table is being computed.
        Then a list with an entry for each row would not fit in memory.
        """
        return (self.input_dim // max(self.index.size, 2**22) // 4).bit_length()

    def _indices(self) -> Indices:
        return Indices("index", self.index, range(self.input_dim))

    def _cost(self) -> float:
        return self.index.size / (self.input_dim or 1)

    def _fan_in(self) -> list[float]:
        return [self._cost(), self._cost()]


def take_grad(index: Operand, src: Operand, input_dim: int) -> TakeGradExp:
    r"""Compute the gradient of :func:`take` with respect to its table.

    .. math:: out[r, x] = \sum_{y:\; index[y] = r} src[y, x]

    Each row of ``src`` is added to the output row that its index names, as by
    ``np.add.at``. The fast back ends take linear time.

    Parameters
    ----------
    index : Exp or array_like
        As given to :func:`take`.
    src : Exp or array_like, shape index.shape + (...)
        The gradient with respect to the result of :func:`take`.
    input_dim : int
        The number of rows in the table.

    Returns
    -------
    TakeGradExp
        Lazy, with the dtype of ``src``. Rows that were never taken are 0.

    Examples
    --------
    >>> sr.take_grad([2, 0, 2], [[1], [10], [100]], input_dim=3).numpy().ravel()
    array([ 10,   0, 101])
    """
    return TakeGradExp(index, src, input_dim)
