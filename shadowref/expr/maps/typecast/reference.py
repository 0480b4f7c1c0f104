"""Casts: the same values in another dtype."""

from numpy.typing import DTypeLike

from shadowref.core import Call, Index, Operand, Scalar, dtypes
from shadowref.core.families import ElementwiseExp


class TypecastExp(ElementwiseExp):
    """The lazy result of :func:`tcast`.

    Attributes
    ----------
    src, exp : Exp
        The operand. mshadow calls it ``exp``.
    """

    _function = "tcast"
    _operand_names = ("src",)
    #: Whether the checker holds a kernel to this rounding, if a cast back follows.
    _must_round = True

    def __init__(self, src: Operand, dtype: DTypeLike) -> None:
        self.src = Call("tcast").as_stored("src", src)
        super().__init__(self.src.shape, dtype)
        self._set(exp=self.src)

    def _at(self, index: Index) -> Scalar:
        return dtypes.cast(self.src.at(*index), self.dtype)

    def _cost(self) -> float:
        return 1


def tcast(src: Operand, dtype: DTypeLike) -> TypecastExp:
    """Convert each element to another dtype.

    Conversion to a float rounds to the nearest value. An integer that does not fit the
    new integer dtype wraps around. A float becomes an integer by dropping its fraction;
    a float that is out of range gives the dtype's lowest or highest value, and NaN
    gives 0. In a conversion to bool, anything but zero is ``True``. A float format with
    no infinity has :doc:`rules of its own </quantisation>`.

    Parameters
    ----------
    src : Exp or array_like
    dtype : dtype

    Returns
    -------
    TypecastExp
        Lazy, with the shape of ``src``.

    Examples
    --------
    >>> sr.tcast([-2.7, 2.7, 1e9], "int8").numpy()
    array([ -2,   2, 127], dtype=int8)
    """
    return TypecastExp(src, dtype)
