"""Exchanging two axes."""

from typing import Any

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import TransposingExp


class SwapAxisExp(TransposingExp):
    """The lazy result of :func:`swapaxis`.

    Attributes
    ----------
    src : Exp
        The operand.
    a1, a2 : int
        The two axes, counted from the front.
    """

    _function = "swapaxis"
    _operand_names = ("src",)
    _parameter_names = ("a1", "a2")

    def __init__(self, src: Operand, a1: int, a2: int) -> None:
        call = Call("swapaxis")
        self.src = call.as_stored("src", src)
        self.a1 = call.axis("a1", a1, self.src.ndim)
        self.a2 = call.axis("a2", a2, self.src.ndim)
        self._source_axes = self._swapped(tuple(range(self.src.ndim)))
        super().__init__(self._swapped(self.src.shape), self.src.dtype)

    def _swapped(self, per_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        items = list(per_axis)
        items[self.a1], items[self.a2] = items[self.a2], items[self.a1]
        return tuple(items)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*self._swapped(index))


def swapaxis(src: Operand, a1: int, a2: int) -> SwapAxisExp:
    r"""Exchange two axes.

    .. math:: out[\ldots, i, \ldots, j, \ldots] = src[\ldots, j, \ldots, i, \ldots]

    Parameters
    ----------
    src : Exp or array_like
    a1, a2 : int
        The axes, in either order. Naming one twice changes nothing.

    Returns
    -------
    SwapAxisExp
        Lazy, with the dtype of ``src``. It is its own inverse.

    Examples
    --------
    >>> sr.swapaxis(np.zeros((8, 3, 32, 64)), 0, 1).shape
    (3, 8, 32, 64)
    """
    return SwapAxisExp(src, a1, a2)
