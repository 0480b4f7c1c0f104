"""The same bits, read as another dtype."""

import functools
import operator

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, DType, Exp, Index, Operand, Scalar, dtypes
from shadowref.core.families import ElementwiseExp
from shadowref.expr.layout.concatenate.reference import stack


class BitcastExp(ElementwiseExp):
    """The lazy result of :meth:`~ArrayMethods.view`, between dtypes of one size.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    _function = "view"
    _operand_names = ("src",)

    def __init__(self, src: Operand, dtype: DTypeLike) -> None:
        call = Call("view")
        self.src, element = call.as_stored("src", src), dtypes.supported(dtype, "view")
        if element.itemsize != self.src.dtype.itemsize or "b" in (
            element.kind,
            self.src.dtype.kind,
        ):
            raise call.dtype_error(
                f"a {self.src.dtype} is not as large as a number of {element}"
            )
        super().__init__(self.src.shape, element)

    def _at(self, index: Index) -> Scalar:
        return np.asarray(self.src.at(*index)).view(self.dtype)[()]

    def _cost(self) -> float:
        return 1


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def view(src: Operand, dtype: DTypeLike) -> Exp:
    """Carry out ``src.view(dtype)``. The lowest byte of a number comes first."""
    call = Call("view")
    if isinstance(dtype, int | tuple | list):
        raise TypeError(
            "view takes a dtype, as NumPy's does. For a shape, use reshape."
        )
    source, new = call.as_stored("src", src), dtypes.supported(dtype, "view")
    if new == source.dtype:
        return +source
    if source.dtype.kind == "b":
        return view(source.astype(np.uint8), new)
    if new.kind == "b":
        return view(source, np.uint8).astype(bool)
    if new.itemsize == source.dtype.itemsize:
        return BitcastExp(source, new)
    if not source.ndim or source.shape[-1] * source.dtype.itemsize % new.itemsize:
        raise call.error(
            f"the last axis of {source.dtype} of shape {source.shape} is no whole "
            f"number of {new}"
        )
    words = BitcastExp(source, _unsigned(source.dtype))
    regrouped = _split if new.itemsize < source.dtype.itemsize else _joined
    return BitcastExp(regrouped(words, _unsigned(new)), new)


def _split(words: Exp, narrow: DType) -> Exp:
    starts = range(0, 8 * words.dtype.itemsize, 8 * narrow.itemsize)
    parts = stack([(words >> start).astype(narrow) for start in starts], -1)
    return parts.reshape(*words.shape[:-1], words.shape[-1] * len(starts))


def _joined(words: Exp, wide: DType) -> Exp:
    count, bits = wide.itemsize // words.dtype.itemsize, 8 * words.dtype.itemsize
    parts = (words[..., n::count].astype(wide) << n * bits for n in range(count))
    return functools.reduce(operator.or_, parts)
