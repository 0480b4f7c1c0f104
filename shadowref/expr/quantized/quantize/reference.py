"""The nearest codes to some numbers."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, DType, Index, Operand, Scalar, dtypes
from shadowref.core.dtypes import is_float
from shadowref.expr.quantized.dequantize.blocks import Block, BlockScaled


class QuantizeExp(BlockScaled):
    """The lazy result of :func:`quantize`.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    _function = "quantize"
    _operand_names = ("src", "scale", "zero_point")

    def __init__(
        self,
        src: Operand,
        scale: Operand,
        zero_point: Operand | None = None,
        *,
        dtype: DTypeLike,
        block: Block = None,
    ) -> None:
        call = Call("quantize")
        self.src, element = (
            call.operand("src", src),
            dtypes.any_dtype(dtype, "quantize"),
        )
        if element.itemsize > 2 or element.kind == "b" or element == dtypes.EXPONENTS:
            raise call.dtype_error(
                f"dtype must have at most 16 bits, and hold 0 and more, not {element}"
            )
        number = self.src.dtype if is_float(self.src.dtype) else np.dtype(np.float32)
        self._take_scales(call, self.src.shape, number, scale, zero_point, block)
        if not is_float(element) and _is_fractional(call, zero_point):
            raise call.dtype_error(
                f"zero_point is a code, so for {element} it must be of integers. Round "
                "it, and cast it."
            )
        super().__init__(self.src.shape, element)

    def _at(self, index: Index) -> Scalar:
        working = self._working_dtype().type
        scale = working(self._of_block(self.scale, index))
        scale = scale or working(math.copysign(self._least_scale(), scale))
        steps = working(self.src.at(*index)) / scale
        if not is_float(self.dtype):
            steps = np.rint(steps)
        if self.zero_point is not None:
            steps += working(self._of_block(self.zero_point, index))
        if not math.isnan(steps):
            steps = working(min(max(steps, self._range()[0]), self._range()[1]))
        return dtypes.cast(steps, self.dtype)

    def _working_dtype(self) -> DType:
        """Return the dtype of the quotient: float32, unless an operand needs more."""
        return dtypes.promoted(self.src.dtype, self.scale.dtype, np.dtype(np.float32))

    def _least_scale(self) -> float:
        """Return what stands in for a scale of 0, so that 0 / 0 is not NaN."""
        return dtypes.float_format(self._working_dtype()).smallest_denormal

    def _range(self) -> tuple[float, float]:
        """Return the lowest and the highest finite code."""
        if not is_float(self.dtype):
            return dtypes.limits(self.dtype)
        largest = float(dtypes.float_format(self.dtype).largest)
        return -largest, largest


def _is_fractional(call: Call, value: Operand | None) -> bool:
    return value is not None and is_float(call.operand("zero_point", value).dtype)


def quantize(
    src: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    dtype: DTypeLike,
    block: Block = None,
) -> QuantizeExp:
    r"""Give the nearest code to each number, as ONNX's ``QuantizeLinear`` does.

    .. math:: out[i] = src[i] / scale[i / block] + zero\_point[i / block]

    For integers the quotient is rounded first, with a tie going to the even one, and
    NaN gives the code 0. The result *saturates*: beyond the finite codes it is the last
    of them. A block of zeros may have a scale of 0.

    Parameters
    ----------
    src : Exp or array_like
    scale, zero_point, block
        As for :func:`dequantize`.
    dtype : dtype
        Of the codes, such as ``"int8"``, ``"uint4"`` or ``"float8_e4m3fn"``.

    Returns
    -------
    QuantizeExp
        Lazy, with the shape of ``src``. The quotient is taken in float32, or in float64
        if an operand needs that.

    Examples
    --------
    >>> sr.quantize([0.25, 0.75, 9.0], 0.5, dtype="int4").tolist()
    [0, 2, 7]
    """
    return QuantizeExp(src, scale, zero_point, dtype=dtype, block=block)
