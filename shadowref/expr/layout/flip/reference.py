"""Flipping: one axis from last to first."""

import math

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.views import ViewExp


class FlipExp(ViewExp):
    """The lazy result of :func:`flip`. It can be assigned to if its source can.

    Attributes
    ----------
    src : Exp
        The operand.
    axis : int
        The reversed axis, counted from the front.
    stride : int
        The extent of that axis. The name is mshadow's; it is not a stride in memory.
    trailing : int
        The product of the extents after that axis.
    stride_j : int
        The last extent.
    """

    _function = "flip"
    _parameter_names = ("axis",)

    def __init__(self, src: Operand, axis: int) -> None:
        call = Call("flip")
        source = call.as_stored("src", src)
        self.axis = call.axis("axis", axis, source.ndim)
        self.stride, self.stride_j = source.shape[self.axis], source.shape[-1]
        self.trailing = math.prod(source.shape[self.axis + 1 :])
        taken = [range(extent) for extent in source.shape]
        taken[self.axis] = taken[self.axis][::-1]
        super().__init__(source, taken)

    def _at(self, index: Index) -> Scalar:
        source = list(index)
        source[self.axis] = self.stride - 1 - index[self.axis]
        return self.src.at(*source)


def flip(src: Operand, axis: int) -> FlipExp:
    r"""Reverse one axis.

    .. math:: out[\ldots, i, \ldots] = src[\ldots,\; n - 1 - i,\; \ldots]

    Parameters
    ----------
    src : Exp or array_like
    axis : int

    Returns
    -------
    FlipExp
        Lazy, with the shape and dtype of ``src``. If ``src`` can be assigned to, so can
        the result, and assigning to it writes into ``src``.

    Examples
    --------
    >>> t = sr.Tensor.zeros(3, "int64")
    >>> sr.flip(t, 0)[...] = [1, 2, 3]
    >>> t.numpy()
    array([3, 2, 1])
    """
    return FlipExp(src, axis)
