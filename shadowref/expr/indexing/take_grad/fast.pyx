"""Short rows are simply added to the table, one after another.

Long rows are worth sharing among threads, which could not do that without a race. So
they are sorted by their index, and each row of the output then knows which to add.
"""
from libc.stdint cimport int64_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.folds cimport Fold
from shadowref.backends.cpu.loops.numbers cimport idx, number
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, prefetch
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport Job

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.plans.view import constant, temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.backends.cpu.loops.working import (
    longest_narrow_sum, specialised, sum_dtype
)
from shadowref.core.reducers import SUM


cdef enum:
    LOOK_AHEAD = 8  # rows that are fetched before they are added
    SORT_WORK = 32  # sorting an index misses the cache twice
    SHORT_ROW = 32  # elements

ctypedef void (*AddRows)(
    char* table, const char* src, const int64_t* index, idx rows, idx width
) noexcept nogil


cdef void add_rows(
    number* table, const number* src, const int64_t* index, idx rows, idx width
) noexcept nogil:
    cdef idx y, x
    if width == 1:
        for y in range(rows):
            table[index[y]] += src[y]
        return
    for y in range(rows):
        for x in range(width):
            table[index[y] * width + x] += src[y * width + x]


cdef class Scatter(Job):
    cdef Plan index, src
    cdef readonly Plan table
    cdef AddRows add_rows
    cdef idx width, band_rows, slot

    def __init__(self, Plan index, Plan src, idx rows):
        self.index, self.src, self.width = index, src, src.size // index.size
        self.table = temporary(rows * self.width, src.dtype, "the sums")
        self.band_rows = max(sizes.block // self.width, 1)
        self.slot = scratch_bytes(self.band_rows * self.width, sizeof(int64_t))
        self.scratch = 2 * self.slot + max(index.scratch, src.scratch)
        self.tasks, self.work = 1, (8 + src.cost) * src.size + self.table.size
        specialised(install_loop, src.dtype)(0, self)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx rows, row = 0, width = self.width
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* index
        cdef const char* band
        memset(self.table.first(), 0, self.table.size * self.table.itemsize)
        while row < self.index.size and not self.cancellation.requested:
            rows = min(self.band_rows, self.index.size - row)
            index = self.index.read(row, rows, scratch, rest)
            band = self.src.read(row * width, rows * width, scratch + self.slot, rest)
            self.add_rows(self.table.first(), band, <int64_t*>index, rows, width)
            row += rows


def install_loop(number _, Scatter job):
    job.add_rows = <AddRows><void*>add_rows[number]


cdef class Groups(Job):
    """A counting sort. Group g becomes order[starts[g]:starts[g + 1]]."""
    cdef Plan index, starts, order
    cdef int bits       # indices that differ only in this many low bits share a group
    cdef idx largest    # the size of the largest group, in this run

    def __init__(self, Plan index, idx rows, int bits):
        groups = ((rows - 1) >> bits) + 1
        self.index, self.bits = index, bits
        self.starts = temporary(groups + 1, index.dtype, "where each group starts")
        self.order = temporary(index.size, index.dtype, "the rows, sorted by index")
        self.tasks, self.work = 1, SORT_WORK * <double>index.size + groups

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef const int64_t* index = <int64_t*>self.index.first()
        cdef int64_t* starts = <int64_t*>self.starts.first()
        cdef int64_t* order = <int64_t*>self.order.first()
        cdef idx i, count = self.index.size, groups = self.starts.size - 1
        cdef int bits = self.bits
        memset(starts, 0, groups * sizeof(int64_t))
        for i in range(count):
            if self.cancellation.requested:
                return  # uncounted: Ctrl-C would have to hit this short pass
            starts[index[i] >> bits] += 1
        self.largest = starts[0]
        for i in range(1, groups):  # now each is where its group ends
            self.largest = max(self.largest, starts[i])
            starts[i] += starts[i - 1]
        starts[groups] = count
        for i in reversed(range(count)):  # and now where it starts
            if self.cancellation.requested:
                return  # uncounted: the same
            starts[index[i] >> bits] -= 1
            order[starts[index[i] >> bits]] = i


cdef class TakeGrad(Blocks):
    cdef Plan src
    cdef Groups groups
    cdef Fold sum
    cdef idx staging

    def __init__(self, Plan src, Groups groups, idx rows):
        self.src, self.groups = src, groups
        self.sum = fold_for(SUM, src.dtype)
        self.staging = scratch_bytes(sizes.band(), src.itemsize)
        cost = 1 + (1 + src.cost) * groups.index.size / rows
        width = src.size // groups.index.size
        self.setup(src.dtype, rows * width, cost, self.staging + src.scratch)
        self.cut(width, rows, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const int64_t* starts = <int64_t*>self.groups.starts.first()
        cdef const int64_t* order = <int64_t*>self.groups.order.first()
        cdef const int64_t* index = <int64_t*>self.groups.index.first()
        cdef idx y, i, group, ahead, length = block.columns * self.itemsize
        cdef int bits = self.groups.bits
        cdef const char* row
        memset(out, 0, block.rows * length)
        for y in range(block.rows):
            group = (block.row + y) >> bits
            for i in range(starts[group], starts[group + 1]):
                if self.cancellation.requested:
                    return
                if bits and index[order[i]] != block.row + y:
                    continue
                ahead = order[min(i + LOOK_AHEAD, self.groups.order.size - 1)]
                prefetch(self.src, ahead * self.width + block.column, block.columns)
                row = self.src.read(
                    order[i] * self.width + block.column, block.columns,
                    scratch, scratch + self.staging,
                )
                self.sum.merge(out + y * length, row, block.columns)


cdef class NarrowOrWide(Plan):
    """Sums in float64 only in a run whose indices repeat often enough to need it."""
    cdef Plan narrow, wide
    cdef Groups groups
    cdef idx limit

    def __init__(self, Plan narrow, Plan wide, Groups groups):
        self.narrow, self.wide, self.groups = narrow, wide, groups
        self.limit = longest_narrow_sum()
        scratch = max(narrow.scratch, wide.scratch)
        self.setup(narrow.dtype, narrow.size, narrow.cost, scratch)
        self.granularity = narrow.granularity

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        if self.groups.largest > self.limit:
            return self.wide.read(start, count, buf, scratch)
        return self.narrow.read(start, count, buf, scratch)


def plan(node, index, src):
    if index.size == 0:
        return constant(0, node.dtype, node.size)
    narrow, wide = sum_dtype(src.dtype, 1), sum_dtype(src.dtype, index.size)
    is_short = src.size < index.size * min(SHORT_ROW, sizes.run_length())
    if is_short and node.size <= max(2 * src.size, sizes.panel()):
        scatter = Scatter(cast(index, np.int64), cast(src, wide), node.input_dim)
        schedule.current().add(scatter)
        return cast(scatter.table, node.dtype)
    index = stored(cast(index, np.int64), "the indices as int64")
    groups = Groups(index, node.input_dim, node._group_bits())
    schedule.current().add(groups)

    def summed_in(dtype):
        return cast(TakeGrad(cast(src, dtype), groups, node.input_dim), node.dtype)

    if narrow == wide:
        return summed_in(narrow)
    return NarrowOrWide(summed_in(narrow), summed_in(wide), groups)
