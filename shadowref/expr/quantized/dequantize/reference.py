"""The numbers that codes stand for."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, DType, Exp, Index, Operand, Scalar, dtypes, late
from shadowref.core.dtypes import is_float
from shadowref.core.families import DecodingExp
from shadowref.expr.quantized.dequantize.blocks import Block, BlockScaled


class DequantizeExp(BlockScaled, DecodingExp):
    """The lazy result of :func:`dequantize`.

    Attributes
    ----------
    codes : Exp
        The operand.
    """

    _function = "dequantize"
    _operand_names = ("codes", "scale", "zero_point")

    def __init__(
        self,
        codes: Operand,
        scale: Operand,
        zero_point: Operand | None = None,
        *,
        block: Block = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        call = Call("dequantize")
        self.codes, element = call.as_stored("codes", codes), float_dtype(call, dtype)
        self._take_scales(call, self.codes.shape, element, scale, zero_point, block)
        super().__init__(self.codes.shape, element)

    def _at(self, index: Index) -> Scalar:
        steps = np.float64(self.codes.at(*index))
        if self.zero_point is not None:
            steps -= np.float64(self._of_block(self.zero_point, index))
        return dtypes.cast(
            steps * np.float64(self._of_block(self.scale, index)), self.dtype
        )

    def _working_dtype(self) -> DType:
        """Return float32 if that rounds only once too, and otherwise float64."""
        codes, zero = self.codes, self.zero_point
        if zero is None:
            has_exact_steps = _is_short(codes)
        else:
            has_exact_steps = all(
                _is_short(e) and not is_float(e.dtype) for e in (codes, zero)
            )
        if self.dtype == np.float32:
            is_enough = has_exact_steps and _is_short(self.scale)
        else:  # the product must be exact, and few bits times few bits are
            is_byte = codes.dtype.itemsize == 1 and not is_float(codes.dtype)
            are_halves = self.dtype.itemsize == self.scale.dtype.itemsize == 2
            is_enough = is_byte and are_halves and zero is None
        return np.dtype(np.float32 if is_enough else np.float64)

    def _multiplied(self, lhs: Exp) -> Exp | None:
        return late.product_with_codes(lhs, self)  # type: ignore[no-any-return]


def _is_short(e: Exp) -> bool:
    """Tell whether float32 holds all its values."""
    return e.dtype.itemsize <= 2 or e.dtype == np.float32


def float_dtype(call: Call, dtype: DTypeLike) -> DType:
    """Check the dtype of a result."""
    found = dtypes.supported(dtype, call.function)
    if not is_float(found) or dtypes.is_code(found):
        raise call.dtype_error(f"dtype must be a float of 16 bits or more, not {found}")
    return found


def dequantize(
    codes: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    block: Block = None,
    dtype: DTypeLike = "float32",
) -> DequantizeExp:
    r"""Give the numbers that codes stand for, rounded once.

    .. math:: out[i] = (codes[i] - zero\_point[i / block]) \; scale[i / block]

    Parameters
    ----------
    codes : Exp or array_like
        Usually of 8 or 4 bits.
    scale : Exp, array_like or number
        With no ``block`` it broadcasts. Otherwise it has an element for each block.
    zero_point : Exp, array_like or number, optional
        One number, or as many as ``scale``.
    block : int or tuple of int, optional
        The extent of a block along the last axis, or along each of the last few. The
        last block along an axis may be short.
    dtype : dtype
        Of the result.

    Returns
    -------
    DequantizeExp
        Lazy, with the shape of ``codes``. On the CPU, ``x @ dequantize(...).T`` reads
        only the codes and the scales: see :func:`scaled_matmul`.

    Examples
    --------
    >>> sr.dequantize(np.int8([1, 2, 3]), [0.5, 10], block=2).numpy()
    array([ 0.5,  1. , 30. ], dtype=float32)
    """
    return DequantizeExp(codes, scale, zero_point, block=block, dtype=dtype)
