"""Stacks of small products, where a task for each would cost more than its work."""
from libc.stdint cimport intptr_t
from libc.string cimport memcpy, memset

from shadowref.backends.cpu.loops cimport tiles
from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.loops.numbers cimport idx, number
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.working import specialised
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.core import ops

cdef enum:
    MAX_MULTIPLICATIONS = 128   # in one matrix of a stack, for the plain loop
    MAX_EXTENT = 48             # of a matrix, for the register-blocked kernel
    MIN_COLUMNS = 4             # that kernel's vectors hold neighbouring columns

cdef struct Extents:
    idx rows, terms, columns

ctypedef void (*Multiply)(
    char* out, const char* lhs, const char* rhs, idx count, Extents extents
) noexcept nogil


cdef inline void plain_products(
    number* out, const number* lhs, const number* rhs, idx count, Extents n
) noexcept nogil:
    cdef idx _, i, j, k
    cdef number total
    for _ in range(count):
        for i in range(n.rows):
            for j in range(n.columns):
                total = 0
                for k in range(n.terms):
                    total += lhs[i * n.terms + k] * rhs[k * n.columns + j]
                out[i * n.columns + j] = total
        out += n.rows * n.columns
        lhs += n.rows * n.terms
        rhs += n.terms * n.columns


cdef void products(
    number* out, const number* lhs, const number* rhs, idx count, Extents n
) noexcept nogil:
    if n.terms == 2:  # a literal, so that the innermost loop disappears
        plain_products(out, lhs, rhs, count, Extents(n.rows, 2, n.columns))
    elif n.terms == 3:
        plain_products(out, lhs, rhs, count, Extents(n.rows, 3, n.columns))
    elif n.terms == 4:
        plain_products(out, lhs, rhs, count, Extents(n.rows, 4, n.columns))
    else:
        plain_products(out, lhs, rhs, count, n)


cdef class SmallProducts(Blocks):
    """Each row of this plan is one matrix of the result."""
    cdef Plan lhs, rhs
    cdef Extents extents
    cdef Multiply multiply
    cdef idx slot

    def __init__(self, Plan lhs, Plan rhs, stack, rows, terms, columns):
        self.lhs, self.rhs, self.extents = lhs, rhs, Extents(rows, terms, columns)
        largest = max(rows * terms, terms * columns, rows * columns)
        count = max(sizes.block // largest, 1)
        self.slot = scratch_bytes(count * largest, lhs.itemsize)
        self.setup(
            lhs.dtype, stack * rows * columns, 4 * terms + lhs.cost + rhs.cost,
            3 * self.slot + max(lhs.scratch, rhs.scratch),
        )
        self.cut(rows * columns, stack, count * rows * columns)
        specialised(install_loop, lhs.dtype)(0, self)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef Extents n = self.extents
        cdef idx left = n.rows * n.terms, right = n.terms * n.columns
        cdef char* whole = scratch + 2 * self.slot
        cdef char* rest = whole + self.slot
        self.multiply_stack(
            out if block.columns == self.width else whole,
            self.lhs.read(block.row * left, block.rows * left, scratch, rest),
            self.rhs.read(
                block.row * right, block.rows * right, scratch + self.slot, rest
            ),
            block.rows, rest,
        )
        if block.columns < self.width:
            whole += block.column * self.itemsize
            memcpy(out, whole, block.columns * self.itemsize)

    cdef void multiply_stack(
        self, char* out, const char* lhs, const char* rhs, idx count, char* scratch
    ) noexcept nogil:
        self.multiply(out, lhs, rhs, count, self.extents)


cdef class TiledProducts(SmallProducts):
    """Larger float matrices repay the kernel of loops/tile.h.

    That works in whole vectors, so it gets a copy of `rhs` with room after it, and
    adds to a copy of the result with longer rows.
    """
    cdef tiles.Multiply kernel
    cdef intptr_t offsets[MAX_EXTENT]
    cdef idx pitch, sums_bytes

    def __init__(self, Plan lhs, Plan rhs, stack, rows, terms, columns):
        SmallProducts.__init__(self, lhs, rhs, stack, rows, terms, columns)
        self.kernel = tiles.multiply_for(lhs.dtype)
        self.pitch = tiles.whole_vectors(columns)
        for k in range(terms):
            self.offsets[k] = k * columns
        self.sums_bytes = scratch_bytes(rows * self.pitch, self.itemsize)
        self.scratch += self.sums_bytes
        self.scratch += scratch_bytes(terms * columns + self.pitch, self.itemsize)
        self.cost = 4 + terms / tiles.TERMS_PER_ADDITION + lhs.cost + rhs.cost

    cdef void multiply_stack(
        self, char* out, const char* lhs, const char* rhs, idx count, char* scratch
    ) noexcept nogil:
        cdef Extents n = self.extents
        cdef idx _, size = self.itemsize, rhs_bytes = n.terms * n.columns * size
        cdef char* copy = scratch + self.sums_bytes
        cdef tiles.Product p = tiles.Product(
            n.rows, n.terms, n.columns, lhs, n.terms, 1, copy, &self.offsets[0],
            scratch, self.pitch,
        )
        memset(copy + rhs_bytes, 0, self.pitch * size)
        for _ in range(count):
            memcpy(copy, rhs, rhs_bytes)
            memset(p.c, 0, n.rows * self.pitch * size)
            self.kernel(&p)
            copy_rows(out, n.columns, p.c, self.pitch, n.rows, n.columns, size)
            p.a += n.rows * n.terms * size
            rhs += rhs_bytes
            out += n.rows * n.columns * size


def install_loop(number _, SmallProducts plan):
    plan.multiply = <Multiply><void*>products[number]


def untransposed(plan, stack, rows, columns, is_transposed):
    if not is_transposed:
        return plan
    view = view_of(plan, (stack, columns, rows))
    outer, across, down = view.strides
    return view.restride((stack, rows, columns), (outer, down, across))


def small_product(lhs, rhs, extents, transposes):
    """Return the plan of an outer product or a stack of small ones, and else None."""
    stack, rows, terms, columns = extents
    # An outer product reads each element many times, so it should be cheap to read.
    is_outer = terms == 1 and lhs.cost + rhs.cost < 8
    is_small = stack > 1 and 0 < rows * terms * columns <= MAX_MULTIPLICATIONS
    is_tiled = (
        stack > 1 and terms > 0 and columns >= MIN_COLUMNS
        and max(rows, terms, columns) <= min(MAX_EXTENT, sizes.block)
    )
    if not (is_outer or is_small or is_tiled):
        return None
    if is_outer:
        shape = stack, rows, columns
        lhs = stretched(lhs, (stack, rows, 1), shape)
        return apply(ops.mul, lhs, stretched(rhs, (stack, 1, columns), shape))
    lhs = untransposed(lhs, stack, rows, terms, transposes[0])
    rhs = untransposed(rhs, stack, terms, columns, transposes[1])
    return (SmallProducts if is_small else TiledProducts)(lhs, rhs, *extents)
