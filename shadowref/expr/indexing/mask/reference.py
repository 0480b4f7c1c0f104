"""Masking: each row times a number of its own."""

import numpy as np

from shadowref.core import Call, Index, MakeTensorExp, Operand, Scalar, dtypes
from shadowref.core.dtypes import is_float, promoted


class MaskExp(MakeTensorExp):
    """The lazy result of :func:`mask`.

    Attributes
    ----------
    index : Exp
        Each row's factor. The name is mshadow's: it holds any numbers, not indices.
    src : Exp
        The rows.
    """

    _function = "mask"
    _operand_names = ("index", "src")

    def __init__(self, index: Operand, src: Operand) -> None:
        call = Call("mask")
        self.index = call.operand("index", index)
        self.src = call.one_row_each("src", src, self.index)
        #: The dtype of the multiplication. A fraction must not become 0 before it.
        self._working = self.src.dtype
        if is_float(self.index.dtype):
            self._working = promoted(self.src.dtype, self.index.dtype)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        factor = dtypes.cast(self.index.at(*index[: self.index.ndim]), self._working)
        value = dtypes.cast(self.src.at(*index), self._working)
        return dtypes.cast(np.multiply(value, factor), self.dtype)

    def _cost(self) -> float:
        return 1


def mask(index: Operand, src: Operand) -> MaskExp:
    r"""Multiply each row by its own number, usually 0 or 1.

    .. math:: out[y, x] = index[y] \cdot src[y, x]

    Parameters
    ----------
    index : Exp or array_like, shape (rows,)
        The factor for each row, which may be any number. Since 0 times NaN is NaN, a
        factor of 0 does not clear a NaN. To zero rows whatever they hold, use
        ``op.where``.
    src : Exp or array_like, shape index.shape + (...)

    Returns
    -------
    MaskExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.mask([0, 2], [[1, 2], [3, 4]]).numpy()
    array([[0, 0],
           [6, 8]])
    """
    return MaskExp(index, src)
