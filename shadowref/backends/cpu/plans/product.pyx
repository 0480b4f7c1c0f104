"""Matrix products. The plain loop is:

    for i in range(rows):
        for j in range(columns):
            out[i, j] = sum(lhs[i, k] * rhs[k, j] for k in range(terms))

Each step below makes that faster, by keeping something in a nearer memory.

1. A tile of `out` stays in registers while the terms go by: see loops/tile.h.
2. A *panel* of `rhs`, 64 columns of some hundreds of terms, stays in the L2 cache while
   all the rows of a task go by. It is first *packed*: copied so that its elements lie
   in the order in which they are used. A constant has been packed already.
3. A task's block of `out` stays in L2 while the panels go by, and then goes through the
   maps that follow the product: see producer.pyx.

A lazy operand is computed a block at a time, so it is never stored whole. A *thin*
product, such as a layer's weights times one token, uses each weight too few times to
repay packing. It reads them where they lie, in the way that `Way` names.
"""
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.loop cimport Loop, numpy_loop
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Dots, Kernels, PanelProduct, kernels_for, whole_vectors
)
from shadowref.backends.cpu.plans.factor cimport Factor, Panel
from shadowref.backends.cpu.plans.last_steps cimport LastSteps
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport get_threads

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.tiles import product_dtype
from shadowref.backends.cpu.plans.blocking import Side, even_share, task_shape
from shadowref.backends.cpu.plans.last_steps import last_steps

cdef enum Way:
    PACKING     # each panel of `rhs` is packed, and then used
    PACKED      # `rhs` is a stack of panels already
    STREAMING   # few rows: they take a few whole rows of `rhs` at a time
    DOTS        # few rows or columns, and the terms of both lie side by side

cdef enum:
    THIN = 12               # rows or columns
    TILE_ROWS = 6
    STREAMS = 32            # rows of `rhs` that are streamed through side by side
    # Copying an element of an operand takes as long as this many additions of a map.
    COPY_COST = 2

# The parts of a thread's scratch: the sums, and what is fetched and packed.
cdef enum:
    SUMS, PARTIAL, LHS, LHS_BY_ROWS, RHS, PANEL, REST


cdef struct Block:
    idx matrix, row, rows, column, columns, term, terms


# Where a block's sums go, and whether they add to what is there.
cdef struct Sums:
    char* first
    idx pitch
    bint adds


cdef class MatrixProduct(Producer):
    """`lhs` and `rhs` are `Factor`s. If `width` is given, `rhs` is packed so.

    They hold elements of the dtype `operands`, or words of those: see words.pyx.
    """
    cdef Factor lhs, rhs
    cdef const Kernels* kernels
    cdef Loop add
    cdef Way way
    cdef LastSteps last     # if the kernel does the whole epilogue
    cdef idx stack, rows, terms, columns, width
    cdef idx task_rows, task_columns, depth, stage
    cdef bint is_direct     # whether the sums are taken in the destination itself
    cdef idx slots[REST + 1]

    def __init__(self, Factor lhs, Factor rhs, extents, operands, dtype, width=0):
        self.stack, self.rows, self.terms, self.columns = extents
        self.lhs, self.rhs, working = lhs, rhs, product_dtype(operands)
        self.kernels = kernels_for(operands)
        self.add = numpy_loop(np.add, (working,) * 3)
        self.produce(working, self.stack * self.rows * self.columns, dtype)
        self.way = PACKED if width else self.choose_way()
        self.width = width or min(sizes.panel_width(), whole_vectors(self.columns))

    cdef Way choose_way(self) except *:
        cdef idx narrow = min(self.rows, self.columns)
        cdef bint by_terms = self.lhs.has_dense_rows() and self.rhs.has_dense_columns()
        # Each dot product ends with adding up its vector's lanes.
        cdef bint is_long = 8 * self.terms >= sizes.long_dot() * min(narrow, 4)
        if by_terms and narrow <= THIN and is_long:
            return DOTS
        if self.rows <= THIN and self.rhs.has_dense_rows():
            return STREAMING
        return PACKING

    def finish(self, Plan epilogue, Leaf out):
        self.choose_depth()
        if self.way != DOTS and self.terms <= self.stage:
            self.last = last_steps(epilogue, self.latest, out, self.columns)
        # The sums so far must not go over an operand of the last steps.
        is_at_once = self.last is not None and self.terms == self.depth
        self.is_direct = out.is_dense and (epilogue is self.latest or is_at_once)
        cdef idx speed = TERMS_PER_ADDITION
        if self.way in (DOTS, STREAMING):  # which wait for memory
            speed = min(self.rows, self.columns, speed)
        cost = 1 + <double>self.terms / speed
        self.task_rows, self.task_columns = task_shape(
            *self.sides(), self.stack, cost + epilogue.cost, get_threads()
        )
        self.tasks = self.stack * ceil_div(self.rows, self.task_rows)
        self.tasks *= ceil_div(self.columns, self.task_columns)
        self.work = cost * self.task_rows * self.task_columns
        self.lay_out_scratch()
        Producer.finish(self, epilogue, out)

    def choose_depth(self):
        """Choose the terms that are added at a time, and those of a `stage`.

        A very long sum is the sum of its stages, so that errors do not pile up.
        """
        most = sizes.panel_terms() * 4 // self.itemsize
        if self.way == DOTS:
            most = sizes.block
        elif self.way == STREAMING:
            most = max(STREAMS, sizes.band() // whole_vectors(self.columns))
        elif self.way == PACKED and self.rhs.lazy and self.rows <= THIN:
            most = sizes.band() // self.width  # it is used while it is still in L1
        self.depth = even_share(self.terms, most)
        self.stage = self.depth * 2 * sizes.run_length()

    def sides(self):
        """Limit a task's block, so that it and what it fetches stay in L2."""
        cdef bint copies_lhs = self.lhs.lazy or not self.lhs.has_dense_rows()
        fetched, area = sizes.panel() // self.depth, sizes.panel() // 2
        rows, columns = sizes.task_rows(), sizes.task_columns()
        if self.way == STREAMING:
            columns = sizes.band()
        elif self.way == DOTS:  # a lazy operand is used while it is still near
            narrow = min(self.rows, self.columns)
            fetched = max(sizes.tile() // self.depth, 8 * narrow)
        if copies_lhs:
            rows, columns = min(rows, fetched), max(columns, 4 * sizes.task_columns())
        if self.rhs.lazy and (self.way == DOTS or not self.fetches_panels()):
            columns = min(columns, max(fetched, 1))
        rows = even_share(self.rows, rows)
        if not self.is_direct or self.terms > self.stage:
            if self.terms <= sizes.long_dot():  # the maps are much of the work
                area //= 4
            # The maps go fastest along long rows.
            columns = min(columns, max(area // rows, sizes.task_columns() // 2))
            rows = min(rows, area // max(min(columns, self.columns), 1))
        lhs_cost = (COPY_COST + self.lhs.plan.cost) * self.terms if copies_lhs else 0
        rhs_cost = (COPY_COST + self.rhs.plan.cost) * self.terms
        height = 1 if self.way == DOTS else TILE_ROWS
        width = 4 if self.way == DOTS else self.width
        return (
            Side(self.rows, rows, height, rhs_cost),
            Side(self.columns, columns, width, lhs_cost),
        )

    cdef bint fetches_panels(self) noexcept nogil:
        """Say whether one panel of a lazy `rhs` is made of long spans of it."""
        return self.way == PACKED or (self.way == PACKING and self.rhs.transposed)

    def lay_out_scratch(self):
        area, depth = self.task_rows * self.task_columns, self.depth
        rhs_columns = self.width if self.fetches_panels() else self.task_columns
        counts = {
            SUMS: area * (not self.is_direct),
            PARTIAL: area * (self.terms > self.stage),
            LHS: self.task_rows * depth * self.lhs.lazy,
            LHS_BY_ROWS: self.task_rows * depth * (not self.lhs.has_dense_rows()),
            RHS: rhs_columns * depth * self.rhs.lazy,
            PANEL: self.width * depth * (self.way != PACKED),
        }
        lay_out(self.slots, counts, self.itemsize)
        self.scratch = self.slots[REST]
        self.scratch += max(self.lhs.plan.scratch, self.rhs.plan.scratch)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef Block block = self.block_of(task)
        cdef idx corner = (block.matrix * self.rows + block.row) * self.columns
        corner += block.column
        cdef Sums total = Sums(scratch, block.columns, False)
        if self.is_direct:
            total = Sums(self.out.first() + corner * self.itemsize, self.columns, False)
        cdef Sums partial = Sums(scratch + self.slots[PARTIAL], block.columns, False)
        self.add_stage(total, &block, scratch)
        while block.term < self.terms and not self.cancellation.requested:
            self.add_stage(partial, &block, scratch)
            self.add_block(total, partial, block)
        if not self.is_direct and self.last is None:
            self.emit_rows(
                corner, self.columns, block.rows, block.columns, total.first,
                scratch + self.slots[REST],
            )

    cdef Block block_of(self, idx task) noexcept nogil:
        cdef idx across = ceil_div(self.columns, self.task_columns)
        cdef idx down = ceil_div(self.rows, self.task_rows)
        cdef idx row = task // across % down * self.task_rows
        cdef idx column = task % across * self.task_columns
        return Block(
            task // across // down, row, min(self.task_rows, self.rows - row),
            column, min(self.task_columns, self.columns - column), 0, 0,
        )

    cdef void add_stage(self, Sums sums, Block* block, char* scratch) noexcept nogil:
        cdef idx end = block.term + min(self.stage, self.terms - block.term)
        cdef Panel a
        while block.term < end and not self.cancellation.requested:
            block.terms = min(self.depth, end - block.term)
            a = self.rows_of_lhs(block[0], scratch)
            if self.way == DOTS:
                self.take_dots(sums, a, block[0], scratch)
            else:
                self.multiply_panels(sums, a, block[0], scratch)
            block.term, sums.adds = block.term + block.terms, True

    cdef Panel rows_of_lhs(self, Block block, char* scratch) noexcept nogil:
        """Fetch a block of `lhs`, with the terms of each row side by side."""
        cdef idx size = self.itemsize
        cdef char* copy = scratch + self.slots[LHS_BY_ROWS]
        cdef Panel a = self.lhs.panel(
            block.matrix, block.row, block.rows, block.term, block.terms,
            scratch + self.slots[LHS], scratch + self.slots[REST],
        )
        if self.lhs.has_dense_rows():
            return a
        self.kernels.transpose(
            copy, block.terms, a.first, a.column_step // size, block.terms, block.rows
        )
        return Panel(copy, block.terms * size, size)

    cdef Panel columns_of_rhs(
        self, Block block, idx first, idx count, char* scratch
    ) noexcept nogil:
        return self.rhs.panel(
            block.matrix, block.term, block.terms, block.column + first, count,
            scratch + self.slots[RHS], scratch + self.slots[REST],
        )

    cdef void multiply_panels(
        self, Sums sums, Panel a, Block block, char* scratch
    ) noexcept nogil:
        cdef intptr_t zero = 0
        cdef idx done = 0, size = self.itemsize
        cdef PanelProduct p
        memset(&p, 0, sizeof(p))
        p.rows, p.runs, p.run_terms, p.a_runs = block.rows, 1, block.terms, &zero
        p.a, p.a_row_step = a.first, a.row_step // size
        p.c_row_step = p.start_row_step = sums.pitch
        if self.kernels.has_tiny:
            p.a_has_tiny = self.kernels.has_tiny(p.a, p.a_row_step, p.rows, p.run_terms)
        cdef Panel b = Panel(NULL, 0, 0)
        if not self.fetches_panels():
            b = self.columns_of_rhs(block, 0, block.columns, scratch)
        while done < block.columns:
            p.columns = min(self.width, block.columns - done)
            if self.way == PACKED:
                self.find_panel(&p, block, done, scratch)
            elif self.way == STREAMING and block.columns - done >= 16:
                p.columns = (block.columns - done) & -16  # whole vectors may be read
                p.b, p.b_term_step = b.first, b.row_step // size
            elif self.fetches_panels():
                b = self.columns_of_rhs(block, done, p.columns, scratch)
                self.pack(&p, b, scratch + self.slots[PANEL])
            else:
                self.pack(&p, b, scratch + self.slots[PANEL])
            p.c = sums.first + done * size
            p.start = p.c if sums.adds else NULL
            if self.last is not None and block.term + block.terms == self.terms:
                self.end_with_last_steps(&p, block, done)
            (self.kernels.in_place if p.b == b.first else self.kernels.panel)(&p)
            b.first += p.columns * b.column_step
            done += p.columns

    cdef void end_with_last_steps(
        self, PanelProduct* p, Block block, idx done
    ) noexcept nogil:
        cdef idx row = block.matrix * self.rows + block.row
        cdef idx column = block.column + done
        self.last.ask(p, row, column)
        p.c = self.out.first() + (row * self.columns + column) * self.itemsize
        p.c_row_step = self.columns

    cdef void pack(self, PanelProduct* p, Panel b, char* out) noexcept nogil:
        cdef idx size = self.itemsize, pitch = whole_vectors(p.columns)
        if b.column_step == size:
            self.kernels.copy(
                out, pitch, b.first, b.row_step // size, p.run_terms, p.columns
            )
        else:
            if pitch > p.columns:  # as `copy` does
                memset(out, 0, p.run_terms * pitch * size)
            self.kernels.transpose(
                out, pitch, b.first, b.column_step // size, p.columns, p.run_terms
            )
        p.b, p.b_term_step = out, pitch

    cdef void find_panel(
        self, PanelProduct* p, Block block, idx done, char* scratch
    ) noexcept nogil:
        """Point at a packed panel, and at the one that this task will use next."""
        cdef idx panel = (block.column + done) // self.width, terms = block.terms
        cdef idx start = (panel * self.terms + block.term) * self.width
        cdef idx step = self.terms
        p.b = self.rhs.plan.read(
            start, terms * self.width, scratch + self.slots[RHS],
            scratch + self.slots[REST],
        )
        p.b_term_step = self.width
        if done + self.width >= block.columns and block.term + terms < self.terms:
            step = terms - done // self.width * self.terms
        if not self.rhs.lazy:
            p.ahead = p.b + step * self.width * self.itemsize
            p.ahead_bytes = terms * self.width * self.itemsize

    cdef void take_dots(
        self, Sums sums, Panel a, Block block, char* scratch
    ) noexcept nogil:
        """The kernel wants the few vectors first. For that, (a b).T = b.T a.T."""
        cdef Panel b = self.columns_of_rhs(block, 0, block.columns, scratch)
        cdef idx a_step = a.row_step // self.itemsize
        cdef idx b_step = b.column_step // self.itemsize
        cdef Dots p = Dots(
            block.rows, block.terms, block.columns, a.first, a_step, b.first, b_step,
            sums.first, sums.pitch, 1, sums.adds,
        )
        if self.rows > self.columns:
            p = Dots(
                block.columns, block.terms, block.rows, b.first, b_step, a.first,
                a_step, sums.first, 1, sums.pitch, sums.adds,
            )
        self.kernels.dots(&p)

    cdef void add_block(self, Sums total, Sums part, Block block) noexcept nogil:
        cdef char* arrays[3]
        cdef idx steps[3]
        cdef idx y, size = self.itemsize
        steps[:] = [size, size, size]
        for y in range(block.rows):
            arrays[0] = arrays[2] = total.first + y * total.pitch * size
            arrays[1] = part.first + y * part.pitch * size
            self.add.function(arrays, &block.columns, steps, self.add.extra)
