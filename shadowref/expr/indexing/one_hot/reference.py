"""One-hot encoding: an index becomes a row with a single 1."""

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index


class OneHotEncodeExp(IndexedExp):
    """The lazy result of :func:`one_hot_encode`.

    Attributes
    ----------
    index : Exp
        Where each row has its 1.
    num_choices : int
        The length of a row.
    """

    _function = "one_hot_encode"
    _operand_names = ("index",)

    def __init__(
        self, index: Operand, num_choices: int, dtype: DTypeLike = np.float32
    ) -> None:
        call = Call("one_hot_encode")
        self.index = call.indices("index", call.operand("index", index))
        self.num_choices = call.integer("num_choices", num_choices, least=0)
        super().__init__((*self.index.shape, self.num_choices), dtype)

    def _at(self, index: Index) -> Scalar:
        *row, x = index
        hot = as_index(self.index.at(*row), self.num_choices, "one_hot_encode", "index")
        return self.dtype.type(x == hot)

    def _indices(self) -> Indices:
        return Indices("index", self.index, range(self.num_choices))


def one_hot_encode(
    index: Operand, num_choices: int, dtype: DTypeLike = np.float32
) -> OneHotEncodeExp:
    r"""Turn each index into a row of zeros with a 1 at that index.

    .. math:: out[y, x] = [x = index[y]]

    Parameters
    ----------
    index : Exp or array_like
        Whole numbers from 0 to ``num_choices - 1``. Any other value raises
        ``IndexError`` at evaluation.
    num_choices : int
    dtype : dtype

    Returns
    -------
    OneHotEncodeExp
        Lazy, of shape ``index.shape + (num_choices,)``.

    Examples
    --------
    >>> sr.one_hot_encode([2, 0], 3).numpy()
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    return OneHotEncodeExp(index, num_choices, dtype)
