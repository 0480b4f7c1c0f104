"""Work out what each window hands back, then spread that as `unpool` does."""
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport hot, idx, real, select
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.plans.windows cimport Windows, c_windows, end_of, start_of

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.ramp import Ramp
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.spread import spread
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops
from shadowref.core.dtypes import accumulator
from shadowref.expr.pooling_layer.fast import divisors, root_mean_square
from shadowref.expr.pooling_layer.info import PoolingType


cdef inline bint beats(real x, real best) noexcept nogil:
    """True of a larger value and of NaN, unless a NaN came first."""
    return (not x <= best) & (best == best)


cdef void find_winners(
    FirstMaximum plan, Block block, real* winners, real* best, char* scratch
) noexcept nogil:
    """Scan the source rows under one row of windows, keeping the best so far."""
    cdef const Windows* across = &plan.across
    cdef idx left = start_of(across, block.column), i, y, x, window
    cdef idx right = end_of(across, block.column + block.columns - 1)
    cdef idx top = start_of(&plan.down, block.row % plan.height)
    cdef idx plane_top = block.row // plan.height * plan.down.extent
    cdef const real* row
    cdef bint wins
    for y in range(top, end_of(&plan.down, block.row % plan.height)):
        if plan.cancellation.requested:
            return
        row = <const real*>plan.src.read(
            (plane_top + y) * across.extent + left, right - left,
            scratch, scratch + plan.slot,
        ) - left
        for i in range(block.columns):
            window = block.column + i
            if y == top:
                x = start_of(across, window)
                best[i], winners[i] = row[x], y * across.extent + x
            for x in range(start_of(across, window), end_of(across, window)):
                wins = beats(row[x], best[i])
                best[i] = select(wins, row[x], best[i])
                winners[i] = select(wins, <real>(y * across.extent + x), winners[i])


cdef class FirstMaximum(Blocks):
    """For each window, the position in its plane of the first maximum, as a float."""
    cdef Plan src
    cdef Windows down, across
    cdef idx slot

    def __init__(self, Plan src, down, across, idx size):
        self.src, self.down, self.across = src, c_windows(down), c_windows(across)
        cdef idx window = min(across.size, across.extent)
        self.slot = scratch_bytes(sizes.band() + window, src.itemsize)
        cost = (2 + src.cost) * min(down.size, down.extent) * window
        self.setup(src.dtype, size, cost, 2 * self.slot + src.scratch)
        self.cut(across.number, down.number, sizes.band() // self.across.stride)
        self.max_rows = 1

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        if self.itemsize == 4:
            find_winners(self, block, <float*>out, <float*>scratch, scratch + self.slot)
        else:
            find_winners(
                self, block, <double*>out, <double*>scratch, scratch + self.slot
            )


cdef hot route_quads(
    real* out, const real* src, const real* grad, idx rows, idx columns
) noexcept nogil:
    """`rows` by `columns` windows of 2x2. There is no branch to mispredict."""
    cdef real zero = 0, a, b, c, d, upper, lower
    cdef bint is_b, is_d, is_lower
    cdef idx _, x, width = 2 * columns
    for _ in range(rows):
        for x in range(columns):
            a, b = src[2 * x], src[2 * x + 1]
            c, d = src[width + 2 * x], src[width + 2 * x + 1]
            is_b, is_d = beats(b, a), beats(d, c)
            is_lower = beats(select(is_d, d, c), select(is_b, b, a))
            upper = select(is_lower, zero, grad[x])
            lower = select(is_lower, grad[x], zero)
            out[2 * x] = select(is_b, zero, upper)
            out[2 * x + 1] = select(is_b, upper, zero)
            out[width + 2 * x] = select(is_d, zero, lower)
            out[width + 2 * x + 1] = select(is_d, lower, zero)
        out, src, grad = out + 2 * width, src + 2 * width, grad + columns


cdef class Quads(Blocks):
    """The commonest pool, whose 2x2 windows tile the image, needs no positions.

    A row here is a row of windows, which is two of the image.
    """

    cdef Plan src, grad
    cdef idx slot

    def __init__(self, Plan src, Plan grad, idx width):
        self.src, self.grad = src, grad
        self.slot = scratch_bytes(sizes.band(), src.itemsize)
        scratch = 3 * self.slot + max(src.scratch, grad.scratch)
        self.setup(src.dtype, src.size, 3 + src.cost + grad.cost / 4, scratch)
        self.cut(2 * width, src.size // (2 * width), sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx start = block.row * self.width, count = block.rows * self.width
        cdef char* rest = scratch + 3 * self.slot
        cdef char* whole = out if block.columns == self.width else scratch + 2 * self.slot
        cdef const char* src = self.src.read(start, count, scratch, rest)
        cdef const char* grad = self.grad.read(
            start // 4, count // 4, scratch + self.slot, rest
        )
        cdef idx rows = block.rows, columns = self.width // 4, size = self.itemsize
        if size == 4:
            route_quads(<float*>whole, <float*>src, <float*>grad, rows, columns)
        else:
            route_quads(<double*>whole, <double*>src, <double*>grad, rows, columns)
        if whole != out:
            memcpy(out, whole + block.column * size, block.columns * size)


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
    src, grad = cast(src, dtype), cast(grad, dtype)
    are_quads = all([along.tile_exactly and along.size == 2 for along in (down, across)])
    if kind is PoolingType.MAX and are_quads and 2 * across.extent <= sizes.band():
        return cast(Quads(src, grad, across.extent), node.dtype)
    if kind is PoolingType.MAX:
        winners = per_window(node, FirstMaximum(src, down, across, grad.size))
        places = cast(Ramp(area, 0.0, 1.0), dtype)
        places = stretched(places, (area,), (node.size // area, area))
        return cast(spread(grad, down, across, node.size, places, winners), node.dtype)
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
