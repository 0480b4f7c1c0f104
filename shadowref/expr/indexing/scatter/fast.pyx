"""The source is copied, unless this runs in place. Then the updates land in their order.

The result is seen as (outer, extent, inner). The plain loop is:

    for o, m, x in every index of updates:
        out[o, index[o, m, x], x] += updates[o, m, x]

No two tasks touch one element, so nothing races, and every sum has the order above.
"""
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.folds cimport Fold
from shadowref.backends.cpu.loops.numbers cimport idx, number
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport Job, get_threads

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.loops.working import specialised, sum_dtype
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.view import temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.core.reducers import SUM

cdef enum:
    LONG_ROW = 8    # elements, which are worth a call of their own
    STRIP = 64      # the fewest columns that a task takes, if it does not take all


cdef class Scatter(Job):
    """A task takes some planes, or one of the `parts` of a plane."""
    cdef Plan index, updates
    cdef Leaf table
    cdef bint adds
    cdef idx outer, extent, inner, count    # count: the updates along the axis
    cdef idx planes, parts, band, slot

    def __init__(self, node, Leaf table, Plan index, Plan updates, idx most_parts):
        self.table, self.index, self.updates = table, cast(index, np.int64), updates
        self.outer, self.extent, self.inner = node._around()
        self.count, self.adds = updates.size // (self.outer * self.inner), node.adds
        self.planes = max(sizes.tile() // (self.count * self.inner), 1)
        self.tasks = ceil_div(self.outer, self.planes)
        self.parts = max(min(ceil_div(get_threads(), self.tasks), most_parts), 1)
        self.tasks *= self.parts
        self.work = (2 + updates.cost) * updates.size / self.tasks
        self.band, self.slot = sizes.block, scratch_bytes(sizes.block, 8)
        self.scratch = 2 * self.slot + max(self.index.scratch, updates.scratch)


cdef class ByRows(Scatter):
    """Each index serves a whole row. A part is a range of the rows that they land on."""
    cdef Fold sum

    def __init__(self, node, table, index, updates):
        Scatter.__init__(self, node, table, index, updates, node._around()[1])
        if self.adds:
            self.sum = fold_for(SUM, table.dtype)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx share = ceil_div(self.extent, self.parts), low = task % self.parts * share
        cdef idx high = min(low + share, self.extent), i, n, place
        cdef idx plane = task // self.parts * self.planes, row = plane * self.count
        cdef idx end = min(plane + self.planes, self.outer) * self.count
        cdef const int64_t* index
        while row < end and not self.cancellation.requested:
            plane = row // self.count
            n = min(self.band, (plane + 1) * self.count - row)
            index = <const int64_t*>self.index.read(row, n, scratch, scratch + 2 * self.slot)
            for i in range(n):
                place = index[i] + self.extent * (index[i] < 0)
                if low <= place < high:
                    self.land(row + i, plane * self.extent + place, scratch + self.slot)
            row += n

    cdef void land(self, idx row, idx target, char* scratch) noexcept nogil:
        cdef idx n, start, done = 0
        cdef const char* values
        while done < self.inner:
            n, start = min(self.band, self.inner - done), target * self.inner + done
            values = self.updates.read(row * self.inner + done, n, scratch, scratch + self.slot)
            if self.adds:
                self.sum.merge(self.table.first() + start * self.table.itemsize, values, n)
            elif self.table.is_dense:
                memcpy(self.table.first() + start * self.table.itemsize, values, n * self.table.itemsize)
            else:  # which may spoil what it is given
                if values != scratch:
                    memcpy(scratch, values, n * self.table.itemsize)
                self.table.write(start, n, scratch)
            done += n


ctypedef void (*Land)(ByElements, idx, const int64_t*, const char*, idx) noexcept nogil


cdef void land(
    ByElements job, idx start, const int64_t* index, const number* values, idx n
) noexcept nogil:
    """Take `n` updates from number `start` on, as far as one line at a time."""
    cdef idx inner = job.inner, extent = job.extent, step = job.steps[1]
    cdef idx length = job.count if inner == 1 else inner, across = job.steps[2] * (inner > 1)
    cdef idx line = start // length, x = start % length, i, run, place
    cdef idx lines = job.count if inner > 1 else 1, m = line % lines
    cdef char* plane = job.table.first() + line // lines * job.steps[0]
    cdef bint adds = job.adds
    cdef number* out
    while n:
        run = min(n, length - x)
        for i in range(run):
            place = index[i] + extent * (index[i] < 0)
            if place < extent:
                out = <number*>(plane + place * step + (x + i) * across)
                out[0] = out[0] + values[i] if adds else values[i]
        index, values, n, x, m = index + run, values + run, n - run, 0, m + 1
        if m == lines:
            plane, m = plane + job.steps[0], 0


cdef class ByElements(Scatter):
    """Each update has its own index. A part is a strip of columns."""
    cdef idx steps[3]
    cdef Land land

    def __init__(self, node, Leaf table, index, updates):
        Scatter.__init__(self, node, table, index, updates, node._around()[2] // STRIP)
        self.steps[:] = list(table.strides)
        moved = table.dtype if self.adds else np.dtype(f"u{table.itemsize}")
        specialised(install_loop, moved)(0, self)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx share = ceil_div(self.inner, self.parts), left = task % self.parts * share
        cdef idx row, plane = task // self.parts * self.planes, first = plane * self.count
        cdef idx end = min(plane + self.planes, self.outer) * self.count
        if self.parts == 1:
            self.land_span(first * self.inner, (end - first) * self.inner, scratch)
            return
        for row in range(first, end):
            self.land_span(row * self.inner + left, min(share, self.inner - left), scratch)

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


def in_planes(node, Leaf table):
    """See a table as (outer, extent, inner), or as None if no strides can."""
    view = view_of(table, node._around())
    is_plain = table.aligned and not table.swapped
    return view if is_plain and isinstance(view, Leaf) else None


def by_rows(node, index):
    """Return an index for each row, or None if the elements of a row have their own."""
    shape, end = node.updates.shape, node.axis + 1
    view = view_of(stretched(index, node.index.shape, shape), shape)
    if any([stride and n > 1 for n, stride in zip(shape[end:], view.strides[end:])]):
        return None
    return view.restride(shape[:end], view.strides[:end])


def launch(node, out, src, index, updates):
    if not updates.size:
        return out.save(src)
    count, inner = node.updates.shape[node.axis], node._around()[2]
    dtype = sum_dtype(node.dtype, count) if node.adds else node.dtype
    table, rows = out.leaf, by_rows(node, index)
    if rows is not None and inner < LONG_ROW and (node.adds or in_planes(node, table)):
        rows = None
    is_direct = in_planes(node, table) if rows is None else table.is_dense or not node.adds
    if dtype != node.dtype or not is_direct:
        table = temporary(node.size, dtype, "the result, as it is updated")
    if not (out.is_in_place and table is out.leaf):
        save(cast(src, dtype), table)
    if rows is None:
        index = stretched(index, node.index.shape, node.updates.shape)
        job = ByElements(node, in_planes(node, table), index, cast(updates, dtype))
    else:
        job = ByRows(node, table, rows, cast(updates, dtype))
    schedule.current().add(job)
    if table is not out.leaf:
        out.save(cast(table, node.dtype))
