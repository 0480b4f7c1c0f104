"""Putting two 4-bit codes in each byte."""

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.dtypes import FOUR_BITS
from shadowref.core.families import BatchedExp


class PackBitsExp(BatchedExp):
    """The lazy result of :func:`pack_bits`.

    Attributes
    ----------
    codes : Exp
        The operand.
    """

    _function = "pack_bits"
    _operand_names = _batched_names = ("codes",)

    def __init__(self, codes: Operand) -> None:
        call = Call("pack_bits")
        self.codes = call.as_stored("codes", codes, "..., codes")
        if self.codes.dtype not in FOUR_BITS:
            raise call.dtype_error(
                f"codes must be int4, uint4 or float4_e2m1fn, not {self.codes.dtype}"
            )
        *rows, count = self.codes.shape
        if count % 2:
            raise call.error(f"a row of {count} codes is no whole number of bytes")
        super().__init__((*rows, count // 2), np.uint8)

    def _at(self, index: Index) -> Scalar:
        *row, byte = index
        pair = [self.codes.at(*row, 2 * byte + half).tobytes()[0] for half in (0, 1)]
        return np.uint8(pair[0] % 16 + pair[1] % 16 * 16)

    def _cost(self) -> float:
        return 1

    def _fan_in(self) -> list[float]:
        return [2]


def pack_bits(codes: Operand) -> PackBitsExp:
    r"""Put each two neighbours in a row into a byte, the first in its low half.

    .. math:: out[i] = codes[2 i] + 16 \, codes[2 i + 1] \text{, as bits}

    Parameters
    ----------
    codes : Exp or array_like of int4, uint4 or float4_e2m1fn
        Its last axis must be even.

    Returns
    -------
    PackBitsExp
        Lazy, of uint8, with a last axis half as long.

    Examples
    --------
    >>> hex(sr.pack_bits(sr.Tensor([1, -2], "int4")).item())
    '0xe1'
    """
    return PackBitsExp(codes)
