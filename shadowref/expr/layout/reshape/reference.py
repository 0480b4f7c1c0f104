"""Reshaping: the same elements in the same order, cut into other axes."""

import math
from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import ReshapingExp
from shadowref.core.indices import ravel, unravel


class ReshapeExp(ReshapingExp):
    """The lazy result of :func:`reshape`.

    Attributes
    ----------
    src : Exp
        The operand.
    ishapex : int
        The source's last extent.
    """

    _function = "reshape"
    _operand_names = ("src",)

    def __init__(self, src: Operand, oshape: int | Sequence[int]) -> None:
        call = Call("reshape")
        self.src = call.as_stored("src", src)
        given = shape = call.integers("oshape", oshape, least=-1)
        known = math.prod(extent for extent in given if extent != -1)
        if -1 in given:
            if given.count(-1) > 1 or known == 0:
                raise call.error(f"oshape={given} does not say what -1 stands for")
            shape = tuple(self.src.size // known if n == -1 else n for n in given)
        if math.prod(shape) != self.src.size:
            raise call.error(
                f"oshape={given} cannot hold the {self.src.size} elements of src, "
                f"whose shape is {self.src.shape}"
            )
        self.ishapex = self.src.shape[-1] if self.src.shape else 1
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*unravel(ravel(index, self.shape), self.src.shape))


def reshape(src: Operand, oshape: int | Sequence[int]) -> ReshapeExp:
    r"""Give the elements, in row-major order, another shape.

    .. math:: out.flat[i] = src.flat[i]

    Parameters
    ----------
    src : Exp or array_like
    oshape : int or sequence of int
        The new shape, with as many elements as ``src``. One extent may be -1, and is
        then inferred from the others.

    Returns
    -------
    ReshapeExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.reshape([1, 2, 3, 4, 5, 6], (2, -1)).numpy()
    array([[1, 2, 3],
           [4, 5, 6]])
    """
    return ReshapeExp(src, oshape)
