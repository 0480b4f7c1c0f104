"""The source is copied, unless this runs in place. Then the updates land in order.

The result is seen as (outer, extent, inner). The plain loop is:

    for o, m, x in every index of updates:
        out[o, index[o, m, x], x] += updates[o, m, x]

No two tasks touch one element, so nothing races, and every sum has the order above.
Only a great many updates for a small table go in pieces, each to a table of its own.
"""
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.folds cimport Fold
from shadowref.backends.cpu.loops.numbers cimport __builtin_prefetch, idx, number
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport Job, get_threads

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.loops.working import specialised, sum_dtype
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.view import constant, temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.core import ops
from shadowref.core.reducers import SUM

cdef enum:
    LONG_ROW = 8    # elements, which are worth a call of their own
    STRIP = 64      # the fewest columns that a task takes, if it does not take all
    AHEAD = 24      # updates, by which a place is asked for before it is needed
    MOST_PIECES = 8
    UPDATES_PER_PLACE = 8   # in a piece, which repays zeroing and adding its table


cdef class Scatter(Job):
    """A task takes some planes, or one of the `parts` of a plane."""
    cdef Plan index, updates
    cdef Leaf table
    cdef bint adds
    cdef idx outer, extent, inner, count    # count: the updates along the axis
    cdef idx planes, parts, band, slot

    def __init__(self, around, bint adds, table, index, Plan updates, idx most_parts):
        self.table, self.index, self.updates = table, cast(index, np.int64), updates
        self.outer, self.extent, self.inner = around
        self.count, self.adds = ceil_div(updates.size // self.inner, self.outer), adds
        self.planes = max(sizes.tile() // (self.count * self.inner), 1)
        self.tasks = ceil_div(self.outer, self.planes)
        self.parts = max(min(ceil_div(get_threads(), self.tasks), most_parts), 1)
        self.tasks *= self.parts
        self.work = (2 + updates.cost) * updates.size / self.tasks
        self.band, self.slot = sizes.block, scratch_bytes(sizes.block, 8)
        self.scratch = 2 * self.slot + max(self.index.scratch, updates.scratch)

    cdef (idx, idx) rows_of(self, idx task) noexcept nogil:
        """Find the rows of updates for a task's planes."""
        cdef idx rows = self.planes * self.count, first = task // self.parts * rows
        return first, min(first + rows, self.updates.size // self.inner)


cdef class ByRows(Scatter):
    """Each index serves a whole row. A part is a range of the rows landed on."""
    cdef Fold sum

    def __init__(self, around, adds, table, index, updates):
        Scatter.__init__(self, around, adds, table, index, updates, around[1])
        if adds:
            self.sum = fold_for(SUM, table.dtype)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx share = ceil_div(self.extent, self.parts)
        cdef idx low = task % self.parts * share, high = min(low + share, self.extent)
        cdef idx i, n, place, plane, row, end
        cdef char* rest = scratch + self.slot
        cdef const int64_t* index
        row, end = self.rows_of(task)
        while row < end and not self.cancellation.requested:
            plane = row // self.count
            n = min(self.band, (plane + 1) * self.count - row)
            index = <const int64_t*>self.index.read(row, n, scratch, rest)
            for i in range(n):
                place = index[i] + self.extent * (index[i] < 0)
                if low <= place < high:
                    self.land(row + i, plane * self.extent + place, rest)
            row += n

    cdef void land(self, idx row, idx target, char* scratch) noexcept nogil:
        cdef idx n, start, done = 0, size = self.table.itemsize
        cdef const char* values
        while done < self.inner:
            n, start = min(self.band, self.inner - done), target * self.inner + done
            values = self.updates.read(
                row * self.inner + done, n, scratch, scratch + self.slot
            )
            if self.adds:
                self.sum.merge(self.table.first() + start * size, values, n)
            elif self.table.is_dense:
                memcpy(self.table.first() + start * size, values, n * size)
            else:  # which may spoil what it is given
                if values != scratch:
                    memcpy(scratch, values, n * size)
                self.table.write(start, n, scratch)
            done += n


ctypedef void (*Land)(ByElements, idx, const int64_t*, const char*, idx) noexcept nogil


cdef inline void land_line(
    bint adds, char* start, idx extent, idx step, idx across, const int64_t* index,
    const number* values, idx n,
) noexcept nogil:
    cdef idx i, place
    cdef number* out
    for i in range(n):
        if i + AHEAD < n:
            __builtin_prefetch(start + index[i + AHEAD] * step + (i + AHEAD) * across)
        place = index[i] + extent * (index[i] < 0)
        if place < extent:
            out = <number*>(start + place * step + i * across)
            out[0] = out[0] + values[i] if adds else values[i]


cdef void land(
    ByElements job, idx start, const int64_t* index, const number* values, idx n
) noexcept nogil:
    """Take `n` updates from number `start` on, as far as one line at a time."""
    cdef idx inner = job.inner, extent = job.extent, step = job.steps[1]
    cdef idx length = job.count if inner == 1 else inner
    cdef idx lines = job.count if inner > 1 else 1, across = job.steps[2] * (inner > 1)
    cdef idx line = start // length, x = start % length, m = line % lines, run
    cdef char* plane = job.table.first() + line // lines * job.steps[0]
    while n:
        run = min(n, length - x)
        land_line(
            job.adds, plane + x * across, extent, step, across, index, values, run
        )
        index, values, n, x, m = index + run, values + run, n - run, 0, m + 1
        if m == lines:
            plane, m = plane + job.steps[0], 0


cdef class ByElements(Scatter):
    """Each update has its own index. A part is a strip of columns."""
    cdef idx steps[3]
    cdef Land land

    def __init__(self, around, adds, table, index, updates):
        table = in_planes(table, around)
        Scatter.__init__(self, around, adds, table, index, updates, around[2] // STRIP)
        self.steps[:] = list(table.strides)
        moved = table.dtype if adds else np.dtype(f"u{table.itemsize}")
        specialised(install_loop, moved)(0, self)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx inner = self.inner, share = ceil_div(inner, self.parts)
        cdef idx left = task % self.parts * share, row, first, end
        first, end = self.rows_of(task)
        if self.parts == 1:
            self.land_span(first * inner, (end - first) * inner, scratch)
            return
        for row in range(first, end):
            self.land_span(row * inner + left, min(share, inner - left), scratch)

    cdef void land_span(self, idx start, idx count, char* scratch) noexcept nogil:
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* index
        cdef idx n
        while count > 0 and not self.cancellation.requested:
            n = min(count, self.band)
            index = self.index.read(start, n, scratch, rest)
            self.land(
                self, start, <const int64_t*>index,
                self.updates.read(start, n, scratch + self.slot, rest), n,
            )
            start, count = start + n, count - n


def install_loop(number _, ByElements job):
    job.land = <Land><void*>land[number]


def in_planes(Leaf table, around):
    """See a table as (outer, extent, inner), or as None if no strides can."""
    view = view_of(table, around)
    is_plain = table.aligned and not table.swapped
    return view if is_plain and isinstance(view, Leaf) else None


def by_rows(node, index):
    """Return an index for each row, or None if the elements of a row have their own."""
    shape, end = node.updates.shape, node.axis + 1
    view = view_of(stretched(index, node.index.shape, shape), shape)
    if any([stride and n > 1 for n, stride in zip(shape[end:], view.strides[end:])]):
        return None
    return view.restride(shape[:end], view.strides[:end])


def pieces_for(node):
    """Count the pieces of the updates. It must not depend on the threads."""
    outer, extent, _ = node._around()
    if not node.adds or outer > 1:
        return 1
    repaid = node.updates.shape[node.axis] // (UPDATES_PER_PLACE * extent)
    return min(repaid, node.updates.size // sizes.panel(), MOST_PIECES)


def added_in_pieces(node, src, index, updates, pieces):
    around = pieces, *node._around()[1:]
    tables = temporary(pieces * node.size, src.dtype, "the sums of each piece")
    save(constant(0, src.dtype, tables.size), tables)
    schedule.current().add(ByElements(around, True, tables, index, updates))
    return apply(ops.plus, src, reduce_axis(tables, SUM, 1, pieces, node.size))


def launch(node, out, src, index, updates):
    if not updates.size:
        return out.save(src)
    count, around = node.updates.shape[node.axis], node._around()
    dtype = sum_dtype(node.dtype, count) if node.adds else node.dtype
    src, updates, table = cast(src, dtype), cast(updates, dtype), out.leaf
    rows, has_planes = by_rows(node, index), in_planes(table, around) is not None
    if rows is not None and (around[2] >= LONG_ROW or not (node.adds or has_planes)):
        job, index, is_direct = ByRows, rows, table.is_dense or not node.adds
    else:
        index = stretched(index, node.index.shape, node.updates.shape)
        job, is_direct = ByElements, has_planes
    if job is ByElements and (pieces := pieces_for(node)) > 1:
        sums = added_in_pieces(node, src, index, updates, pieces)
        return out.save(cast(sums, node.dtype))
    if dtype != node.dtype or not is_direct:
        table = temporary(node.size, dtype, "the result, as it is updated")
    if not (out.is_in_place and table is out.leaf):
        save(src, table)
    schedule.current().add(job(around, node.adds, table, index, updates))
    if table is not out.leaf:
        out.save(cast(table, node.dtype))
