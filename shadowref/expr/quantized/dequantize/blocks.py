"""Scales and zero points, each of which serves a *block* of elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from shadowref.core import Call, DType, Exp, Index, Operand, Scalar, Shape
from shadowref.core.dtypes import accumulator
from shadowref.core.families import CompositeExp
from shadowref.core.indices import broadcast_index, with_item
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.layout.concatenate.numpys import repeat
from shadowref.expr.maps.scalar.reference import ScalarExp

Block: TypeAlias = int | Sequence[int] | None


class BlockScaled(CompositeExp):
    """What ``quantize`` and ``dequantize`` share.

    Attributes
    ----------
    scale : Exp
        What one step of the codes is worth, for each block.
    zero_point : Exp or None
        The code that stands for 0.
    block : tuple of int
        A block's extent along every axis. Without ``block=`` they are all 1.
    """

    _parameter_names = ("block",)

    def _take_scales(
        self,
        call: Call,
        shape: Shape,
        number_dtype: DType,
        scale: Operand,
        zero_point: Operand | None,
        block: Block,
    ) -> None:
        """Check them for elements of ``shape``. A float scale is a ``number_dtype``."""
        sizes = () if block is None else call.integers("block", block, least=1)
        if len(sizes) > len(shape):
            raise call.error(f"block={block} has more axes than the shape {shape}")
        whole = (1,) * (len(shape) - len(sizes)) + sizes
        self.block = tuple(min(b, n or 1) for b, n in zip(whole, shape, strict=True))
        grid = grid_of(shape, self.block)
        self.scale = _typed(call, "scale", scale, accumulator(number_dtype))
        _check_fit(call, "scale", self.scale.shape, grid, len(sizes))
        self.zero_point = None
        if zero_point is not None:
            is_small = isinstance(zero_point, int) and abs(zero_point) < 2**15
            dtype = np.dtype(np.int16 if is_small else np.float64)
            self.zero_point = _typed(call, "zero_point", zero_point, dtype)
            if self.zero_point.shape not in ((), self.scale.shape):
                raise call.error(
                    f"zero_point has shape {self.zero_point.shape}, but must be one "
                    f"number or have the shape of scale, {self.scale.shape}"
                )

    def _of_block(self, operand: Exp, index: Index) -> Scalar:
        """Read the scale or the zero point for one element."""
        place = [i // size for i, size in zip(index, self.block, strict=True)]
        return operand.at(*broadcast_index(place, operand.shape))

    def _spread(self, operand: Exp) -> Exp:
        """Repeat each scale or zero point, so that it broadcasts to the elements."""
        for axis in range(-operand.ndim, 0):
            if operand.shape[axis] > 1 and self.block[axis] > 1:
                operand = repeat(operand, self.block[axis], axis)
        extents = self.shape[self.ndim - operand.ndim :]
        return operand[tuple(slice(n or 1) for n in extents)] if extents else operand

    def _for_each_row(self, operand: Exp) -> Exp:
        """Return a matrix's scales or zero points as ``(rows, blocks in a row)``."""
        grid = broadcast_to(
            operand,
            with_item(grid_of(self.shape, self.block), 1, self._blocks_in_a_row()),
        )
        return (
            repeat(grid, self.block[0], 0)[: len(self)] if self.block[0] > 1 else grid
        )

    def _blocks_in_a_row(self) -> int:
        return self.scale.shape[-1] if self.scale.ndim else 1

    def _cost(self) -> float:
        return 3


def grid_of(shape: Shape, block: Shape) -> Shape:
    """Count the blocks along each axis. The last may be short."""
    return tuple(-(-extent // size) for extent, size in zip(shape, block, strict=True))


def _typed(call: Call, name: str, value: Operand, dtype: DType) -> Exp:
    operand = call.operand(name, value)
    if isinstance(operand, ScalarExp) and operand.is_weak:
        return ScalarExp(call.input(name, operand.scalar, dtype), dtype)
    call.summable(operand.dtype)
    return operand


def _check_fit(call: Call, name: str, shape: Shape, grid: Shape, blocked: int) -> None:
    """Only the axes that have no blocks may be broadcast."""
    pairs = zip(reversed(shape), reversed(grid), strict=False)
    fits = all(
        n == want or (n == 1 and a >= blocked) for a, (n, want) in enumerate(pairs)
    )
    if not fits or not blocked <= len(shape) <= len(grid):
        needs = "have an element for each block:" if blocked else "broadcast to"
        hint = (
            "" if blocked else ". For a scale in each block, pass its length as block"
        )
        raise call.error(f"{name} has shape {shape}, but must {needs} {grid}{hint}")
