"""Taking two 4-bit codes out of each byte."""

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Index, Operand, Scalar, dtypes
from shadowref.core.families import BatchedExp


class UnpackBitsExp(BatchedExp):
    """The lazy result of :func:`unpack_bits`.

    Attributes
    ----------
    src : Exp
        The bytes.
    """

    _function = "unpack_bits"
    _operand_names = ("src",)

    def __init__(self, src: Operand, dtype: DTypeLike) -> None:
        call = Call("unpack_bits")
        self.src = call.as_stored("src", src, "..., bytes")
        if self.src.dtype != np.uint8:
            raise call.dtype_error(
                f"src must be uint8, not {self.src.dtype}. Write src.view('uint8')."
            )
        if (element := dtypes.supported(dtype, call.function)) not in dtypes.FOUR_BITS:
            raise call.dtype_error(
                f"dtype must be int4, uint4 or float4_e2m1fn, not {element}"
            )
        super().__init__((*self.src.shape[:-1], 2 * self.src.shape[-1]), element)

    def _at(self, index: Index) -> Scalar:
        *row, place = index
        high, low = divmod(self.src.at(*row, place // 2), 16)
        return np.array(high if place % 2 else low).view(self.dtype)[()]

    def _cost(self) -> float:
        return 1

    def _fan_in(self) -> list[float]:
        return [0.5]


def unpack_bits(src: Operand, dtype: DTypeLike) -> UnpackBitsExp:
    r"""Undo :func:`pack_bits`: give the low half of each byte, and then its high half.

    .. math:: out[2 i] + 16 \, out[2 i + 1] = src[i] \text{, as bits}

    Parameters
    ----------
    src : Exp or array_like of uint8
    dtype : "int4", "uint4" or "float4_e2m1fn"
        What the bits stand for.

    Returns
    -------
    UnpackBitsExp
        Lazy, with a last axis twice as long.

    Examples
    --------
    >>> sr.unpack_bits(np.uint8([0xE1]), "int4").tolist()
    [1, -2]
    """
    return UnpackBitsExp(src, dtype)
