"""Mirroring: each row from right to left."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import SlicingExp
from shadowref.core.selections import whole


class MirroringExp(SlicingExp):
    """The lazy result of :func:`mirror`.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    _function = "mirror"
    _operand_names = ("src",)

    def __init__(self, src: Operand) -> None:
        self.src = Call("mirror").as_stored("src", src, "..., width")
        *rest, columns = whole(self.src)
        self._taken = (*rest, columns[::-1])
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *rest, x = index
        return self.src.at(*rest, self.shape[-1] - 1 - x)


def mirror(src: Operand) -> MirroringExp:
    r"""Reverse the last axis.

    .. math:: out[\ldots, x] = src[\ldots,\; width - 1 - x]

    Parameters
    ----------
    src : Exp or array_like, shape (..., width)

    Returns
    -------
    MirroringExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.mirror([[1, 2, 3]]).numpy()
    array([[3, 2, 1]])
    """
    return MirroringExp(src)
