"""Plans, as the host sees them, and those that many expressions share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.staging import PACK_BYTES, Staging, tile_bytes
from shadowref.backends.cuda.structs import Divisor, Number, Struct
from shadowref.core import DType, Exp, Reducer, Scalar, Shape, reducers
from shadowref.core.dtypes import accumulator, is_float

_HERE = Path(__file__).parent
PRELUDE, REMAP, STAGED = (_HERE / f"{n}.cu" for n in ("prelude", "remap", "staged"))

#: More float terms than this in one thread's sum are added in float64.
_LONG_SUM = 512


class Plan(Struct):
    """A struct with ``eval(i)``, and what the launcher should know about it."""

    dtype: DType
    size: int
    #: Whether ``eval`` contains a loop. Such plans are not unrolled or packed.
    loops: bool
    #: How many plans that read an operand twice are nested here. Each such plan
    #: doubles the code below it, so it passes that through ``Gpu.to_read_twice``.
    doublings: int
    #: The largest element anywhere in the tree, which limits the length of a pack.
    widest: int
    #: Whether some shape of this structure would be better saved in tiles.
    may_transpose: bool
    #: ``(rows, columns)`` if the memory below is contiguous down the rows of
    #: ``(outer, rows, columns)``, and not along the columns.
    transposed: tuple[int, int] | None = None
    #: The plan below, if this one only swaps its last two axes.
    untransposed: "Plan | None" = None
    #: Whether it repeats a much smaller source, which stays in the cache.
    is_small: bool = False
    #: The elements, if they simply lie in memory. cuBLAS can read those.
    memory: DeviceArray | None = None
    #: What staging does to it, if it has a part that is worth staging.
    staging: Staging | None = None

    @property
    def operands(self) -> list["Plan"]:
        """The plans that this one reads."""
        return [item for item in self.fields.values() if isinstance(item, Plan)]

    def giving(
        self, dtype: DType, size: int, *, loops: bool = False, twice: bool = False
    ) -> Self:
        """Say what the elements are, and inherit the rest from the operands."""
        operands = self.operands
        self.dtype, self.size = dtype, size
        self.loops = loops or any(operand.loops for operand in operands)
        self.doublings = twice + max((plan.doublings for plan in operands), default=0)
        self.widest = max([dtype.itemsize, *(operand.widest for operand in operands)])
        self.may_transpose = any(operand.may_transpose for operand in operands)
        return self

    def element_wise(self, dtype: DType, *operands: "Plan") -> Self:
        """Do as :meth:`giving` does, for a plan that keeps its operands' order."""
        orders = {operand.transposed for operand in operands if not operand.is_small}
        self.is_small = not orders
        self.transposed = orders.pop() if len(orders) == 1 else None
        if any(operand.staging for operand in operands):
            self.staging = Staging(
                lambda count: sum(operand.shared_bytes(count) for operand in operands),
                any((operand.staging or operand).loops for operand in operands),
            )
        return self.giving(dtype, operands[0].size)

    def staged(self) -> "Plan":
        """Mark this plan to be computed once for each block, if it computes at all."""
        if not self.operands:
            return self
        result = Plan(STAGED, "Staged", self, self.staged_pack_length, src=self)
        itemsize = self.dtype.itemsize
        result.staging = Staging(
            # The span is first widened to start at a whole pack.
            lambda n: tile_bytes(n, itemsize) + self.shared_bytes(n + PACK_BYTES),
            loops=False,
        )
        return result.giving(self.dtype, self.size)

    def shared_bytes(self, count: int) -> float:
        """Return the most shared memory that staging ``count`` elements takes."""
        return self.staging.shared_bytes(count) if self.staging else 0

    @property
    def pack_length(self) -> int:
        """How many neighbouring elements one thread takes at a time."""
        return 1 if self.loops else max(PACK_BYTES // self.widest, 1)

    @property
    def staged_pack_length(self) -> int:
        """The same once it is staged, which may take its loops away."""
        loops = (self.staging or self).loops
        return 1 if loops else max(PACK_BYTES // self.widest, 1)

    def largest(self) -> int:
        return max(self.size, super().largest())


def source_beside(file: str) -> Path:
    """Return the ``kernel.cu`` in the folder of a module's ``__file__``."""
    return Path(file).with_name("kernel.cu")


def in_memory(array: DeviceArray) -> Plan:
    """Return the plan that reads, or writes, a device array."""
    plan = Plan(PRELUDE, "Dense", array.dtype, data=array).giving(
        array.dtype, array.size
    )
    if not array.is_dense:
        plan = strided(plan, array.shape, array.strides)
        plan.may_transpose = True
    plan.memory = array
    return plan


def constant(
    value: Scalar | Number, size: int, named: tuple[Path, str] = (PRELUDE, "Uniform")
) -> Plan:
    """Return the plan of ``size`` elements that are all equal.

    ``named`` is an alias of ``Uniform``.
    """
    result = Plan(*named, value.dtype, value=value).giving(value.dtype, size)
    result.is_small = True
    return result


def unread(plan: Plan) -> Plan:
    """Return a stand-in for an operand whose elements make no difference."""
    return constant(plan.dtype.type(0), plan.size)


def or_constant(plan: Plan | None, value: int, node: Exp) -> Plan:
    """Return an optional operand's plan, or if it is absent a stand-in."""
    return constant(node.dtype.type(value), 1) if plan is None else plan


def remapped(
    formula: Struct, src: Plan, size: int, *, in_order: int = 1, repeated: int = 1
) -> Plan:
    """Return the plan that reads ``src`` where ``formula`` says.

    The output comes in runs of ``in_order`` elements that are neighbours in the source
    and start at a multiple of that, or else in runs of ``repeated`` copies of one.
    """
    plan = Plan(
        REMAP,
        "Remapped",
        formula,
        src,
        formula=formula,
        src=src,
        in_order=math.gcd(in_order, PACK_BYTES),
        repeated=math.gcd(repeated, PACK_BYTES),
    ).giving(src.dtype, size)
    plan.is_small = src.is_small or 8 * src.size <= size
    return plan


def strided(
    src: Plan,
    shape: Shape,
    strides: Sequence[int],
    offset: int = 0,
    named: tuple[Path, str] = (REMAP, "Strides"),
) -> Plan:
    """Remap by a stride for each axis. ``named`` is an alias of ``Strides``."""
    axes = _merged_axes(shape, strides)
    formula = strides_formula(shape, strides, offset, named)
    (width, step), *outer = axes
    plan = remapped(
        formula,
        src,
        math.prod(shape),
        in_order=math.gcd(width, offset, *(s for _, s in outer)) if step == 1 else 1,
        repeated=width if step == 0 else 1,
    )
    plan.transposed = _transposed_axes(axes)
    return plan


def strides_formula(
    shape: Shape,
    strides: Sequence[int],
    offset: int = 0,
    named: tuple[Path, str] = (REMAP, "Strides"),
) -> Struct:
    """Return the formula that weighs each axis of ``shape`` by its stride."""
    axes = _merged_axes(shape, strides)
    # The length is set by the declared rank, so that extents of 1 compile nothing new.
    length = next(rank for rank in (4, 8, 64) if rank >= len(shape))
    listed = [(Divisor(extent), stride) for extent, stride in axes]
    listed += [(Divisor(1), 0)] * (length - len(axes))
    return Struct(*named, length, axes=tuple(listed), rank=len(axes), offset=offset)


def _merged_axes(shape: Shape, strides: Sequence[int]) -> list[tuple[int, int]]:
    """List ``(extent, stride)`` from the innermost axis, joining those that run on."""
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * extent, axes[-1][1])
        elif extent > 1:
            axes.append((extent, stride))
    return axes or [(1, 1)]


def _transposed_axes(axes: list[tuple[int, int]]) -> tuple[int, int] | None:
    columns = 1
    for extent, stride in axes:
        if stride == 1 and abs(axes[0][1]) > 2:
            return extent, columns
        columns *= extent
    return None


def sum_dtype(dtype: DType, terms: float) -> DType:
    """Return a dtype in which one thread can add up ``terms`` elements."""
    long_float_sum = is_float(dtype) and terms > _LONG_SUM
    return np.dtype(np.float64) if long_float_sum else accumulator(dtype)


def folding(reducer: Reducer, dtype: DType, terms: float = 1) -> Struct:
    """Return the C++ reducer with which one thread folds ``terms`` of ``dtype``."""
    total: Any = sum_dtype(dtype, terms if reducer is reducers.SUM else 1)
    return Struct(PRELUDE, reducer.name.capitalize(), total)
