"""Sort the source's rows by their index, so each output row knows which to add."""
from libc.stdint cimport int64_t
from libc.string cimport memset

from shadowref.backends.cpu.folds cimport Fold
from shadowref.backends.cpu.numbers cimport idx
from shadowref.backends.cpu.plan cimport Block, Blocks, Plan, prefetch, room

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.casts import cast
from shadowref.backends.cpu.driver import stored
from shadowref.backends.cpu.folds import fold_for
from shadowref.backends.cpu.view import constant, leaf
from shadowref.backends.cpu.working import sum_dtype
from shadowref.core.reducers import SUM


cdef idx counting_sort(
    const int64_t* index, idx count, int bits, int64_t* starts, idx groups,
    int64_t* order,
) noexcept nogil:
    """Group g becomes order[starts[g]:starts[g + 1]]. Returns the largest's size."""
    cdef idx i, largest = 0
    for i in range(count):
        starts[index[i] >> bits] += 1
    for i in range(groups):  # now each is where its group ends
        largest = max(largest, starts[i])
        starts[i] += starts[i - 1] if i else 0
    starts[groups] = count
    for i in reversed(range(count)):  # and now where it starts
        starts[index[i] >> bits] -= 1
        order[starts[index[i] >> bits]] = i
    return largest


cdef class TakeGrad(Blocks):
    cdef Plan src, index, starts, order
    cdef Fold sum
    cdef idx staging
    cdef int bits

    def __init__(self, Plan src, Plan index, idx rows, int bits):
        cdef idx largest, groups = ((rows - 1) >> bits) + 1
        self.index, self.bits = index, bits
        self.starts = leaf(np.zeros(groups + 1, np.int64))
        self.order = leaf(np.empty(index.size, np.int64))
        with nogil:
            largest = counting_sort(
                <const int64_t*>index.data, index.size, bits,
                <int64_t*>self.starts.data, groups, <int64_t*>self.order.data,
            )
        self.src = src = cast(src, sum_dtype(src.dtype, largest))
        self.sum, self.staging = fold_for(SUM, src.dtype), room(sizes.band(), 8)
        cost = 1 + (1 + src.cost) * index.size / rows
        width = src.size // index.size
        self.setup(src.dtype, rows * width, cost, self.staging + src.scratch)
        self.cut(width, rows, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const int64_t* starts = <const int64_t*>self.starts.data
        cdef const int64_t* order = <const int64_t*>self.order.data
        cdef const int64_t* index = <const int64_t*>self.index.data
        cdef idx y, i, group, ahead, length = block.columns * self.itemsize
        cdef const char* row
        memset(out, 0, block.rows * length)
        for y in range(block.rows):
            group = (block.row + y) >> self.bits
            for i in range(starts[group], starts[group + 1]):
                if self.bits and index[order[i]] != block.row + y:
                    continue
                ahead = order[min(i + 8, self.order.size - 1)]
                prefetch(self.src, ahead * self.width + block.column, block.columns)
                row = self.src.read(
                    order[i] * self.width + block.column, block.columns,
                    scratch, scratch + self.staging,
                )
                self.sum.merge(out + y * length, row, block.columns)


def plan(node, index, src):
    if index.size == 0:
        return constant(0, node.dtype, node.size)
    index = stored(cast(index, np.int64))
    grouped = TakeGrad(src, index, node.input_dim, node._group_bits())
    return cast(grouped, node.dtype)
