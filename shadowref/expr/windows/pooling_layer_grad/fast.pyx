"""Work out what each window hands back, then spread that as `unpool` does."""
from libc.string cimport memcpy, memset

from shadowref.backends.cpu.loops.numbers cimport hot, idx, real, select
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.plans.winners cimport beats

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.working import sum_dtype
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.spread import spread
from shadowref.backends.cpu.plans.view import constant
from shadowref.backends.cpu.plans.winners import FirstMaximum, ToWinners
from shadowref.core import ops
from shadowref.core.dtypes import accumulator
from shadowref.expr.windows.pooling_layer.fast import divisors, root_mean_square
from shadowref.expr.windows.pooling_layer.info import PoolingType

cdef enum:
    LANES = 8   # windows in a step of the loop for 2x2


cdef inline void route_lanes(
    real* out, const real* src, const real* grad, idx width
) noexcept nogil:
    """Do LANES windows of 2x2. There is no branch to mispredict."""
    cdef real upper[2 * LANES]
    cdef real lower[2 * LANES]
    cdef real zero = 0, a, b, c, d, above, below
    cdef bint is_b, is_d, is_below
    cdef idx x
    for x in range(LANES):
        a, b = src[2 * x], src[2 * x + 1]
        c, d = src[width + 2 * x], src[width + 2 * x + 1]
        is_b, is_d = beats(b, a), beats(d, c)
        is_below = beats(select(is_d, d, c), select(is_b, b, a))
        above, below = select(is_below, zero, grad[x]), select(is_below, grad[x], zero)
        upper[2 * x] = select(is_b, zero, above)
        upper[2 * x + 1] = select(is_b, above, zero)
        lower[2 * x] = select(is_d, zero, below)
        lower[2 * x + 1] = select(is_d, below, zero)
    memcpy(out, upper, sizeof(upper))
    memcpy(out + width, lower, sizeof(lower))


cdef hot route_quads(
    real* out, const real* src, const real* grad, idx strips, idx height, idx width
) noexcept nogil:
    """Short rows get whole vectors too. What spills over is written again later."""
    cdef idx _, __, step, columns = width // 2
    for _ in range(strips):
        for __ in range(height // 2):
            for step in reversed(range(ceil_div(columns, LANES))):
                route_lanes(
                    out + 2 * LANES * step, src + 2 * LANES * step,
                    grad + LANES * step, width,
                )
            if width % 2:
                out[width - 1] = out[2 * width - 1] = 0
            out, src, grad = out + 2 * width, src + 2 * width, grad + columns
        if height % 2:
            memset(out, 0, width * sizeof(real))
            out, src = out + width, src + width


cdef class Quads(Blocks):
    """The commonest pool, of 2x2 windows side by side, needs no positions.

    A row here is a *strip* of the image: a whole plane, or else two of its rows.
    """

    cdef Plan src, grad
    cdef idx slot, strip_height, strip_width

    def __init__(self, Plan src, Plan grad, idx height, idx width):
        self.src, self.grad = src, grad
        self.strip_height, self.strip_width = height, width
        self.slot = scratch_bytes(sizes.band() + 2 * LANES, src.itemsize)
        scratch = 3 * self.slot + max(src.scratch, grad.scratch)
        self.setup(src.dtype, src.size, 3 + src.cost + grad.cost / 4, scratch)
        self.cut(height * width, src.size // (height * width), sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx height = self.strip_height, width = self.strip_width, n = block.rows
        cdef idx windows = height // 2 * (width // 2), size = self.itemsize
        cdef char* grad = scratch + self.slot
        cdef char* whole = grad + self.slot
        cdef char* rest = whole + self.slot
        self.src.read_into(block.row * self.width, n * self.width, scratch, rest)
        self.grad.read_into(block.row * windows, n * windows, grad, rest)
        if size == 4:
            route_quads(<float*>whole, <float*>scratch, <float*>grad, n, height, width)
        else:
            route_quads(
                <double*>whole, <double*>scratch, <double*>grad, n, height, width
            )
        memcpy(out, whole + block.column * size, n * block.columns * size)


def strip_height(down, across):
    """Return the rows in a strip, or 0 if these windows do not suit `Quads`."""
    for along in down, across:
        if along != (along.extent, 2, 2, 0, along.extent // 2, 1):
            return 0
    height = down.extent if down.extent % 2 else 2
    return height if height * across.extent <= sizes.band() else 0


def per_window(node, values):
    """Store what tall windows give, or each band under one would compute it again."""
    down, across = node._down.windows, node._across.windows
    tall = min(down.size, down.extent) * across.extent > sizes.band()
    return stored(values, "a value for each window") if tall and values.size else values


def plan(node, src, grad):
    down, across = node._down.windows, node._across.windows
    area, kind = down.extent * across.extent, node.info.pool_type
    exact = kind is not PoolingType.MAX or area <= 2**24  # positions fit float32
    dtype = accumulator(node.dtype) if exact else np.dtype(np.float64)
    if kind is PoolingType.MAX:  # one element may win all the windows that cover it
        dtype = sum_dtype(dtype, down.overlap * across.overlap)
    src, grad = cast(src, dtype), cast(grad, dtype)
    if kind is PoolingType.MAX and (height := strip_height(down, across)):
        return cast(Quads(src, grad, height, across.extent), node.dtype)
    if kind is PoolingType.MAX:
        winners = per_window(node, FirstMaximum(src, down, across, grad.size))
        return cast(ToWinners(grad, winners, down, across, node.size), node.dtype)
    shares = apply(ops.div, grad, divisors(node, grad.size, dtype))
    if kind is PoolingType.AVG:
        return cast(spread(shares, down, across, node.size), node.dtype)
    output = per_window(node, cast(root_mean_square(node, src), dtype))
    is_zero = apply(ops.eq, output, constant(0, dtype, grad.size), dtype=np.dtype(bool))
    shares = apply(ops.where, is_zero, output, apply(ops.div, shares, output))
    total = spread(shares, down, across, node.size)
    # An element that no window covers gets 0, even if it is infinite.
    covered = spread(constant(1, dtype, grad.size), down, across, node.size)
    result = apply(ops.mul, total, cast(src, total.dtype))
    return cast(apply(ops.where, cast(covered, bool), result, covered), node.dtype)
