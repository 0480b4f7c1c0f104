"""Looking elements up along one axis, with an index of their own for each."""

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index, broadcast_index, with_item


class TakeAlongAxisExp(IndexedExp):
    """The lazy result of :func:`take_along_axis`, and of ``e[:, [2, 0]]``.

    Attributes
    ----------
    src : Exp
        The operand.
    index : Exp
        Which position to take, for each element of the output.
    axis : int
        The axis that the positions are on, counted from the front.
    """

    _function = "take_along_axis"
    _operand_names = ("src", "index")
    #: The least index. It is negative if they may count from the end.
    _lowest_index = 0
    _parameter_names = ("axis",)

    def __init__(self, src: Operand, index: Operand, axis: int) -> None:
        call = Call("take_along_axis")
        self.src, self.index = call.as_stored("src", src), call.operand("index", index)
        self.axis = call.axis("axis", axis, self.src.ndim)
        if self.index.dtype.kind not in "iu":
            raise call.dtype_error(f"index must hold integers, not {self.index.dtype}")
        shapes = f"src has shape {self.src.shape} and index {self.index.shape}"
        if self.index.ndim != self.src.ndim:
            raise call.error(f"{shapes}, but they need the same number of axes")
        others = call.shape("shape", with_item(self.src.shape, self.axis, 1))
        try:
            shape = np.broadcast_shapes(others, self.index.shape)
        except ValueError:
            raise call.error(f"{shapes}, whose other axes do not broadcast") from None
        if self.index.dtype.kind == "i":
            self._lowest_index = -self.src.shape[self.axis]
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        extent = self.src.shape[self.axis]
        found = self.index.at(*broadcast_index(index, self.index.shape))
        position = as_index(found, extent, "take_along_axis", "index", -extent)
        place = broadcast_index(index, self.src.shape)
        return self.src.at(*with_item(place, self.axis, position % extent))

    def _indices(self) -> Indices:
        return Indices(
            "index", self.index, range(self._lowest_index, self.src.shape[self.axis])
        )


def take_along_axis(src: Operand, index: Operand, axis: int | None) -> TakeAlongAxisExp:
    r"""Pick elements along one axis, as ``np.take_along_axis`` does.

    .. math:: out[y, x] = src[y,\; index[y, x]] \text{, for } axis = 1

    Parameters
    ----------
    src : Exp or array_like
    index : Exp or array_like
        Integers, with as many axes as ``src``. On the axes other than ``axis``, it
        broadcasts against ``src``. A negative index counts from the end, and an index
        out of range raises ``IndexError`` at evaluation.
    axis : int or None
        With ``None``, ``src`` is flattened first.

    Returns
    -------
    TakeAlongAxisExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.take_along_axis([[1, 2, 3], [4, 5, 6]], [[0], [-1]], axis=1).numpy()
    array([[1],
           [6]])
    """
    if axis is None:
        src, axis = Call("take_along_axis").as_stored("src", src).ravel(), 0
    return TakeAlongAxisExp(src, index, axis)
