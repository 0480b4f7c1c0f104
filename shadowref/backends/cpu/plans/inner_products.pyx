"""Products of one vector by another, and of a matrix of very short rows by a vector."""
from shadowref.backends.cpu.loops.numbers cimport hot, idx, number
from shadowref.backends.cpu.loops.tiles cimport Dots, Kernels, kernels_for
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.working import specialised
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.save import stored
from shadowref.core.reducers import SUM

cdef enum:
    FEW_TERMS = 4

ctypedef void (*Weigh)(char*, const char*, const char*, idx, idx) noexcept nogil


cdef class Runs(Blocks):
    """Each element is the sum of one run of a long sum, which threads can so share."""
    cdef Plan lhs, rhs
    cdef const Kernels* kernels
    cdef idx terms, run, slot

    def __init__(self, Plan lhs, Plan rhs, idx terms):
        self.lhs, self.rhs, self.kernels = lhs, rhs, kernels_for(lhs.dtype)
        self.terms, self.run = terms, min(sizes.block, terms)
        self.slot = scratch_bytes(self.run, lhs.itemsize)
        cdef idx stack = lhs.size // terms, runs = ceil_div(terms, self.run)
        self.setup(
            lhs.dtype, stack * runs, self.run * (lhs.cost + rhs.cost),
            2 * self.slot + max(lhs.scratch, rhs.scratch),
        )
        self.cut(runs, 1, 1)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx done = block.column * self.run, start = block.row * self.terms + done
        cdef idx count = min(self.run, self.terms - done)
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* a = self.lhs.read(start, count, scratch, rest)
        cdef const char* b = self.rhs.read(start, count, scratch + self.slot, rest)
        cdef Dots dots = Dots(1, count, 1, a, 0, b, 0, out, 0, 0, False)
        self.kernels.dots(&dots)


cdef inline void weigh_rows(
    number* out, const number* rows, const number* weights, idx count, idx terms
) noexcept nogil:
    cdef idx i, k
    cdef number total
    for i in range(count):
        total = 0
        for k in range(terms):
            total += rows[i * terms + k] * weights[k]
        out[i] = total


cdef hot weigh(
    number* out, const number* rows, const number* weights, idx count, idx terms
) noexcept nogil:
    """With a literal count of terms, the vectors run across the rows."""
    if terms == 2:
        weigh_rows(out, rows, weights, count, 2)
    elif terms == 3:
        weigh_rows(out, rows, weights, count, 3)
    else:
        weigh_rows(out, rows, weights, count, FEW_TERMS)


cdef class ShortRows(Blocks):
    """Such as points in space, times a direction."""
    cdef Plan rows, weights
    cdef Weigh weigh
    cdef idx slot

    def __init__(self, Plan rows, Plan weights):
        self.rows, self.weights = rows, stored(weights, "a vector")
        self.slot = scratch_bytes(sizes.block * weights.size, rows.itemsize)
        self.setup(
            rows.dtype, rows.size // weights.size, weights.size * (1 + rows.cost),
            self.slot + rows.scratch,
        )
        self.cut(self.size, 1, sizes.block)
        specialised(install_loop, rows.dtype)(0, self)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx terms = self.weights.size
        cdef const char* rows = self.rows.read(
            block.column * terms, block.columns * terms, scratch, scratch + self.slot
        )
        self.weigh(out, rows, self.weights.first(), block.columns, terms)


def install_loop(number _, ShortRows plan):
    plan.weigh = <Weigh><void*>weigh[number]


def inner_products(lhs, rhs, extents, is_transposed):
    """Return a plan if the product is of one of this module's two shapes, or None."""
    stack, rows, terms, columns = extents
    if rows == columns == 1:
        sums = Runs(lhs, rhs, terms)
        if stack < sums.size <= sizes.panel():
            sums = stored(sums, "partial results")
        return reduce_axis(sums, SUM, stack, sums.size // stack, 1)
    is_short = stack == columns == 1 < terms <= FEW_TERMS and not is_transposed
    return ShortRows(lhs, rhs) if is_short else None
