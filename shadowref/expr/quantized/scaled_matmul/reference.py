"""Products of quantised matrices."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Exp, Operand
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import EXPONENTS, is_float
from shadowref.core.families import BatchedExp, LayerExp
from shadowref.expr.products.dot.matmul import matmul
from shadowref.expr.quantized.dequantize.blocks import Block
from shadowref.expr.quantized.dequantize.reference import (
    DequantizeExp,
    dequantize,
    float_dtype,
)
from shadowref.expr.quantized.unpack_bits.reference import UnpackBitsExp

#: The kernel reads codes in words of 32 bits, and so many of those at a time.
_WORD_BYTES, _LANES = 4, 16
#: Each lane adds up its terms one after another, so errors would pile up past this.
_MOST_TERMS = 2**17


class CodedProductExp(LayerExp, BatchedExp):
    """What the planner makes of ``lhs @ dequantize(...).T``, for the CPU.

    ``stored`` holds the codes, one or two to a byte. ``scale`` and ``zero_point`` have
    a row for each of its rows, and a column for each ``block`` of terms.
    """

    _function = "scaled_matmul"
    _operand_names = ("lhs", "stored", "scale", "zero_point")
    _parameter_names = ("format", "block")
    _batched_names = ("lhs",)

    def __init__(
        self, lhs: Exp, weights: DequantizeExp, stored: Exp, block: int
    ) -> None:
        self.lhs, self.stored = lhs, stored
        self.format, self.block = weights.codes.dtype, block
        self.scale = weights._for_each_row(weights.scale)
        zero = weights.zero_point
        self.zero_point = None if zero is None else weights._for_each_row(zero)
        super().__init__((len(lhs), len(weights)), np.float32)

    def _cost(self) -> float:
        return self.lhs.shape[1]

    def _fan_in(self) -> list[float]:
        return [e.size / self.size for e in self._operands]


def product_with_codes(lhs: Exp, weights: DequantizeExp) -> Exp | None:
    """Return ``lhs @ weights.T`` as the kernel's node, if it has a loop for them."""
    codes, terms = weights.codes, weights.shape[1]
    stored = codes.src if isinstance(codes, UnpackBitsExp) else codes
    is_a_byte = codes.dtype.itemsize == 1 and codes.dtype not in (bool, EXPONENTS)
    is_plain = weights.dtype == weights._working_dtype() == np.float32
    per_word = _WORD_BYTES * terms // stored.shape[1]
    whole_row = -(-terms // (per_word * _LANES)) * per_word * _LANES
    block = weights.block[1] if weights._blocks_in_a_row() > 1 else whole_row
    # A vector must hold whole blocks, or a block whole vectors.
    words, is_split = divmod(block, per_word)
    fits = not is_split and 0 in (words % _LANES, _LANES % words)
    if not (is_a_byte and is_plain and fits and terms <= _MOST_TERMS):
        return None
    return CodedProductExp(lhs, weights, stored, block)


def scaled_matmul(
    lhs: Operand,
    rhs: Operand,
    lhs_scale: Operand | None = None,
    rhs_scale: Operand | None = None,
    *,
    rhs_zero_point: Operand | None = None,
    lhs_block: Block = None,
    rhs_block: Block = None,
    dtype: DTypeLike = "float32",
) -> Exp:
    r"""Multiply codes, as ``dequantize(lhs, ...) @ dequantize(rhs, ...).mT`` does.

    .. math:: out[i, j] = \sum_k lhs'[i, k] \; rhs'[j, k]

    The sums are taken in float32, and a scale may be applied before or after its
    block's sum. ``lhs`` is never rounded to fewer bits. That formula, written out, is
    the same.

    Parameters
    ----------
    lhs : Exp or array_like, shape (..., M, K)
        Floats, or codes.
    rhs : Exp or array_like, shape (..., N, K)
        Codes, with a row for each output, as a linear layer's weight has. For two in a
        byte, pass :func:`unpack_bits` of them.
    lhs_scale, rhs_scale, rhs_zero_point, lhs_block, rhs_block
        As for :func:`dequantize`. A scale is 1 by default.
    dtype : dtype
        Of the result.

    Returns
    -------
    Exp
        Lazy, of shape ``(..., M, N)``.

    Examples
    --------
    >>> sr.scaled_matmul([[1.0, 1.0]], np.int8([[3, 4]]), rhs_scale=0.5).numpy()
    array([[3.5]], dtype=float32)
    """
    call = Call("scaled_matmul")
    element = float_dtype(call, dtype)
    left = call.as_stored("lhs", lhs, "..., terms")
    right = call.as_stored("rhs", rhs, "..., outputs, terms")
    if left.shape[-1] != right.shape[-1]:
        raise call.error(
            f"lhs has shape {left.shape} and rhs {right.shape}, but their last axes "
            "must be equal: rhs has a row for each output"
        )
    is_plain = (
        lhs_scale is None and is_float(left.dtype) and 2 <= left.dtype.itemsize <= 4
    )
    if not is_plain or lhs_block is not None:
        left = _decoded(call, "lhs", left, lhs_scale, None, lhs_block)
    right = _decoded(call, "rhs", right, rhs_scale, rhs_zero_point, rhs_block)
    return in_dtype(matmul(left, right.mT), element)


def _decoded(
    call: Call,
    side: str,
    codes: Exp,
    scale: Operand | None,
    zero_point: Operand | None,
    block: Block,
) -> Exp:
    if scale is None and block is not None:
        raise call.error(f"{side}_block={block} needs {side}_scale")
    try:
        return dequantize(codes, 1 if scale is None else scale, zero_point, block=block)
    except (TypeError, ValueError) as error:
        words = str(error).replace("dequantize: ", f"scaled_matmul: {side}_")
        raise type(error)(words) from None
