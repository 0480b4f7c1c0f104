"""Matrix products: each thread multiplies and finishes panels of the result.

The plain loop is:

    for i in range(rows):
        for j in range(columns):
            out[i, j] = scale * sum(lhs[i, k] * rhs[k, j] for k in range(terms))

Here `i`, `j` and `k` each step by a *panel*, a rectangle that fits the cache, and BLAS
does the loops inside one. A task is one panel of `out`. An operand in memory is handed
to BLAS where it lies. A lazy one is computed a panel at a time, so a convolution never
stores its matrix of patches. The maps that follow a product, such as a bias and an
activation, work on each panel as it is finished: see producer.pyx.

A *thin* product, such as a layer's weights times one token, uses each element of its
large operand only a few times. If the terms lie side by side in both operands,
loops/dots.h replaces BLAS, and a lazy operand's panels are kept small enough to be
multiplied while they are still in the nearest caches.
"""
from shadowref.backends.cpu.loops.loop cimport Loop, numpy_loop
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport Dots, MultiplyDots, dots_for
from shadowref.backends.cpu.plans.factor cimport Factor, Panel
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime cimport blas
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport get_threads

from functools import cache
from math import isqrt

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.core.dtypes import is_float

cdef enum:
    # OpenBLAS has memory for this many callers at once, as NumPy's wheels build it.
    MAX_THREADS = 64
    # Up to this many multiplications OpenBLAS stays on one thread unasked: in a product
    # of matrices, and in one with a vector.
    SMALL_MATRICES = 1 << 18
    SMALL_VECTORS = 1 << 13
    # A product of two vectors is bound by memory, and as slow as this many at once.
    MIN_AREA = 64
    # BLAS multiplies this many in the time of one addition of a map.
    BLAS_TERMS_PER_ADDITION = 16
    # With up to this many rows or columns, a product is *thin*.
    THIN = 12
    # A panel of its large operand is at least this many times as large as the thin one.
    THIN_SHARE = 8
    # Threads may stand idle for one part in this many of a product's time.
    IDLE_SHARE = 8

# A task of `task_limit` multiplications takes as long as this many additions of ours.
cdef double LONGEST_TASK_WORK = 2e8


@cache
def loops_for(dtype):
    ufuncs = np.matmul, np.multiply, np.add, np.subtract
    return [numpy_loop(ufunc, (dtype,) * 3) for ufunc in ufuncs]


cdef class Panels(Producer):
    """out = scale * lhs @ rhs, or with a `sign`, out plus or minus that."""
    cdef Factor lhs, rhs
    cdef MultiplyDots dots  # NULL if BLAS multiplies
    cdef Loop matmul, multiply, add, subtract
    cdef idx stack, rows, terms, columns
    cdef double epilogue_cost   # additions for each element, in the maps that follow
    cdef idx panel_rows, panel_columns, panel_terms
    cdef idx first_term, end_term
    cdef idx lhs_bytes, rhs_bytes, out_bytes
    cdef Leaf target    # None if it emits its panels
    cdef bint is_dense  # whether there is a target, and it is dense
    cdef Leaf scale     # None for 1
    cdef int sign, first_sign
    cdef idx stage      # the terms that are added between two looks for Ctrl-C
    cdef double term_work
    cdef bint is_small

    def __init__(self, product, Leaf target, int sign):
        """`product` is the `Product` of expr/products/dot/fast.pyx."""
        stack, rows, terms, columns = product.extents
        self.stack, self.rows, self.terms, self.columns = product.extents
        self.lhs = Factor(product.lhs, stack, rows, terms, product.transposes[0])
        self.rhs = Factor(product.rhs, stack, terms, columns, product.transposes[1])
        self.matmul, self.multiply, self.add, self.subtract = loops_for(product.working)
        self.produce(product.working, product.size, product.dtype)
        self.target, self.first_sign, self.scale = target, sign, product.scales(1)
        self.is_dense = target is not None and target.is_dense
        if is_float(product.working) and self.suits_dots():
            self.dots = dots_for(product.working)
        if target is not None:
            self.divide()

    def finish(self, Plan epilogue, Leaf out):
        # Costly maps make a small product worth sharing among threads.
        self.epilogue_cost = epilogue.cost
        self.divide()
        Producer.finish(self, epilogue, out)

    cdef bint suits_dots(self) except -1:
        """BLAS is as fast for one stored vector, and for sums that are short."""
        cdef idx narrow = min(self.rows, self.columns)
        return (
            self.lhs.has_dense_rows() and self.rhs.has_dense_columns()
            and narrow <= THIN and (narrow > 1 or self.lhs.lazy or self.rhs.lazy)
            and self.terms >= sizes.long_dot()
        )

    cdef idx count_panels(self, idx rows, idx columns) noexcept:
        return ceil_div(self.rows, rows) * ceil_div(self.columns, columns)

    cdef idx task_limit(self) except -1:
        """Multiplications between two looks for Ctrl-C. Integers have no BLAS."""
        return <idx>1 << (32 if is_float(self.lhs.plan.dtype) else 27)

    cdef int divide(self) except -1:
        """Choose panels that fit the cache, and enough of them for every thread."""
        cdef idx limit = sizes.panel(), side = isqrt(limit), terms = self.terms
        cdef idx threads = min(get_threads(), MAX_THREADS), stack = self.stack
        cdef double cost = <double>terms / BLAS_TERMS_PER_ADDITION + self.epilogue_cost
        cdef idx rows = min(self.rows, 2 * side), columns = min(self.columns, 2 * side)
        cdef idx depth = min(terms, 32 * side), area = 2 * limit, lines
        cdef bint lazy = self.lhs.lazy or self.rhs.lazy
        cdef bint aside = self.first_sign or not self.is_dense
        cdef bint buffered = lazy or aside or depth < terms
        if self.dots != NULL:
            depth = min(terms, sizes.block)  # or a lane would add too many in a row
            buffered = buffered or depth < terms
            # Each panel of the large operand reads all of the thin one again.
            lines = max(sizes.tile() // depth, THIN_SHARE * min(rows, columns))
            rows = min(rows, lines) if self.lhs.lazy else rows
            columns = min(columns, lines) if self.rhs.lazy else columns
        elif not buffered:  # BLAS repacks each panel it gets, so the fewer the better
            rows, columns = min(self.rows, 8 * side), min(self.columns, 8 * side)
            area = rows * columns
        elif lazy:
            depth = min(terms, max(2 * side, limit // max(rows, columns)))
            if self.lhs.lazy:
                rows = min(rows, max(limit // depth, 1))
            if self.rhs.lazy:
                columns = min(columns, max(limit // depth, 1))
        if self.target is None and terms <= side:  # the maps are much of the work
            area = max(limit // 2, 1)
        area = min(area, self.task_limit() // depth)
        while rows * columns > area or (
            stack * self.count_panels(rows, columns) < threads
            and cost * rows * columns > sizes.tile_work()
            and rows * columns > 1
        ):
            if rows >= columns:
                rows = ceil_div(rows, 2)
            else:
                columns = ceil_div(columns, 2)
        self.share_evenly(rows, columns, threads, cost)
        if self.rhs.plan.granularity < self.panel_columns < self.columns:
            self.panel_columns -= self.panel_columns % self.rhs.plan.granularity
        self.panel_terms = depth
        self.tasks = stack * self.count_panels(self.panel_rows, self.panel_columns)
        self.lhs_bytes = scratch_bytes(rows * depth * self.lhs.lazy, self.itemsize)
        self.rhs_bytes = scratch_bytes(columns * depth * self.rhs.lazy, self.itemsize)
        self.out_bytes = scratch_bytes(rows * columns * buffered, self.itemsize)
        self.scratch = self.lhs_bytes + self.rhs_bytes + 2 * self.out_bytes
        self.scratch += max(self.lhs.plan.scratch, self.rhs.plan.scratch)
        return self.choose_stages()

    cdef int share_evenly(
        self, idx rows, idx columns, idx threads, double cost
    ) except -1:
        """Choose panels of at most `rows` x `columns` that leave no thread idle.

        They are equal, so 1100 rows make two of 550, not one of 1024 and one of 76.
        And three would take two threads as long as four do, so three become four.
        """
        cdef idx down = ceil_div(self.rows, rows), tasks
        cdef idx across = ceil_div(self.columns, columns)
        while True:
            rows, columns = ceil_div(self.rows, down), ceil_div(self.columns, across)
            tasks = self.stack * down * across
            if (
                ceil_div(tasks, threads) * threads - tasks <= tasks // IDLE_SHARE
                or cost * rows * columns <= sizes.tile_work() or rows * columns == 1
            ):
                self.panel_rows, self.panel_columns = rows, columns
                return 0
            if rows >= columns:
                down += 1
            else:
                across += 1

    cdef int choose_stages(self) except -1:
        """Take very long sums a stage at a time, since Ctrl-C cannot stop a task."""
        cdef idx area = self.panel_rows * self.panel_columns, limit = self.task_limit()
        self.stage = max(limit // max(area, MIN_AREA), self.panel_terms)
        if not self.is_dense:  # it takes each panel once
            self.stage = self.terms
        self.term_work = LONGEST_TASK_WORK * area / limit
        self.term_work += self.epilogue_cost * area / self.terms
        # The last panel of a row or a column can be a vector.
        cdef bint has_vectors = (
            (self.rows - 1) % self.panel_rows == 0 or self.terms == 1
            or (self.columns - 1) % self.panel_columns == 0
        )
        self.is_small = <double>area * self.terms <= (
            SMALL_VECTORS if has_vectors else SMALL_MATRICES
        )
        return 0

    cdef int execute(self) except -1:
        if self.is_small:
            return self.run_stages()
        blas.hold_to_one_thread()
        try:
            return self.run_stages()
        finally:
            blas.release()

    cdef int run_stages(self) except -1:
        self.end_term, self.sign = 0, self.first_sign
        while self.end_term < self.terms:
            self.first_term = self.end_term
            self.end_term += min(self.stage, self.terms - self.first_term)
            self.work = self.term_work * (self.end_term - self.first_term)
            self.run_tasks(min(get_threads(), MAX_THREADS))
            self.sign = self.sign or 1
        return 0

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx across = ceil_div(self.columns, self.panel_columns)
        cdef idx down = ceil_div(self.rows, self.panel_rows)
        cdef idx matrix = task // across // down
        cdef idx row = task // across % down * self.panel_rows
        cdef idx column = task % across * self.panel_columns
        cdef idx rows = min(self.panel_rows, self.rows - row)
        cdef idx columns = min(self.panel_columns, self.columns - column)
        cdef idx corner = (matrix * self.rows + row) * self.columns + column
        cdef char* out = NULL
        if self.is_dense:
            out = self.target.first() + corner * self.itemsize
        # The sum is built up in the output, unless it is added to it or scattered.
        cdef bint aside = self.sign or not self.is_dense
        cdef char* total = scratch if aside else out
        cdef idx pitch = columns if aside else self.columns
        cdef char* part = scratch + self.out_bytes
        cdef char* buffers = part + self.out_bytes
        cdef char* rest = buffers + self.lhs_bytes + self.rhs_bytes
        cdef idx terms, term = self.first_term
        cdef Panel a, b
        while term < self.end_term and not self.cancellation.requested:
            terms = min(self.panel_terms, self.end_term - term)
            a = self.lhs.panel(matrix, row, rows, term, terms, buffers, rest)
            b = self.rhs.panel(
                matrix, term, terms, column, columns, buffers + self.lhs_bytes, rest
            )
            if term == self.first_term:
                self.multiply_panels(total, pitch, a, b, rows, terms, columns)
            else:
                self.multiply_panels(part, columns, a, b, rows, terms, columns)
                self.update(self.add, total, pitch, part, columns, rows, columns)
            term += terms
        if self.scale is not None:
            part = self.scale.first()
            self.update(self.multiply, total, pitch, part, 0, rows, columns)
        if not self.is_dense:
            self.hand_over(corner, rows, columns, total, rest)
        elif self.sign > 0:
            self.update(self.add, out, self.columns, total, pitch, rows, columns)
        elif self.sign < 0:
            self.update(self.subtract, out, self.columns, total, pitch, rows, columns)

    cdef void hand_over(
        self, idx corner, idx rows, idx columns, char* panel, char* scratch
    ) noexcept nogil:
        """Give each row of a panel to the maps that follow, or to a strided target."""
        cdef idx y
        if columns == self.columns:  # the rows follow one another
            rows, columns = 1, rows * columns
        for y in range(rows):
            if self.target is None:
                self.emit(corner + y * self.columns, columns, panel, scratch)
            else:
                self.target.write(corner + y * self.columns, columns, panel)
            panel += columns * self.itemsize

    cdef void multiply_panels(
        self, char* out, idx pitch, Panel a, Panel b, idx rows, idx terms, idx columns
    ) noexcept nogil:
        """Call dots.h, or np.matmul's inner loop, which calls BLAS for floats."""
        cdef const char* arrays[3]
        cdef idx extents[4]
        cdef idx steps[9]
        # A lazy vector may be handed over where it lies, with gaps in it after all.
        if self.dots != NULL and a.column_step == b.row_step == self.itemsize:
            self.multiply_thin(out, pitch, a, b, rows, terms, columns)
            return
        arrays[:] = [a.first, b.first, out]
        extents[:] = [1, rows, terms, columns]
        steps[:] = [
            0, 0, 0, a.row_step, a.column_step, b.row_step, b.column_step,
            pitch * self.itemsize, self.itemsize,
        ]
        self.matmul.function(<char**>arrays, extents, steps, self.matmul.extra)

    cdef void multiply_thin(
        self, char* out, idx pitch, Panel a, Panel b, idx rows, idx terms, idx columns
    ) noexcept nogil:
        """The kernel wants the few vectors first. For that, (a b).T = b.T a.T."""
        cdef idx a_step = a.row_step // self.itemsize
        cdef idx b_step = b.column_step // self.itemsize
        cdef Dots p
        if self.rows <= self.columns:
            p = Dots(
                rows, terms, columns, a.first, a_step, b.first, b_step, out, pitch, 1
            )
        else:
            p = Dots(
                columns, terms, rows, b.first, b_step, a.first, a_step, out, 1, pitch
            )
        self.dots(&p)

    cdef void update(
        self, Loop loop, char* out, idx out_pitch, const char* src, idx src_pitch,
        idx rows, idx columns,
    ) noexcept nogil:
        """Combine a panel with another, or with a scalar if `src_pitch` is 0."""
        cdef const char* arrays[3]
        cdef idx steps[3]
        cdef idx y
        steps[:] = [self.itemsize, self.itemsize if src_pitch else 0, self.itemsize]
        for y in range(rows):
            arrays[0] = arrays[2] = out + y * out_pitch * self.itemsize
            arrays[1] = src + y * src_pitch * self.itemsize
            loop.function(<char**>arrays, &columns, steps, loop.extra)
