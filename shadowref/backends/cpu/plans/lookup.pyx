"""Reading and writing where an index operand says. The indices are checked already."""
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast


cdef inline void copy_bytes(char* out, const char* src, idx count) noexcept nogil:
    if count == 4:  # a literal size needs no call
        memcpy(out, src, sizeof(uint32_t))
    elif count == 8:
        memcpy(out, src, sizeof(uint64_t))
    else:
        memcpy(out, src, count)


cdef class Lookup(Blocks):
    """A matrix with one index for each row."""
    cdef Plan src, index
    cdef idx slot

    cdef int prepare(self, Plan src, Plan index, idx width, idx scratch) except -1:
        self.src, self.index = src, cast(index, np.int64)
        self.slot = scratch_bytes(sizes.band(), 8)
        self.setup(
            src.dtype, index.size * width, src.cost + 1 + 8.0 / width,
            2 * self.slot + max(scratch, src.scratch, self.index.scratch),
        )
        self.cut(width, index.size, sizes.band())
        return 0

    cdef const int64_t* indices(self, Block block, char* scratch) noexcept nogil:
        return <const int64_t*>self.index.read(
            block.row, block.rows, scratch, scratch + 2 * self.slot
        )


cdef class Gather(Lookup):
    """Row y is row ``y * step + index[y]`` of the source."""
    cdef idx step

    def __init__(self, Plan src, Plan index, idx width, idx step=0):
        self.prepare(src, index, width, 0)
        self.step = step

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const int64_t* index = self.indices(block, scratch)
        cdef idx y, start, size = self.itemsize, length = block.columns * size
        for y in range(block.rows):
            start = ((block.row + y) * self.step + index[y]) * self.width + block.column
            if self.src.is_dense:
                copy_bytes(out + y * length, self.src.first() + start * size, length)
            else:
                self.src.read_into(
                    start, block.columns, out + y * length, scratch + self.slot
                )


cdef class Replace(Lookup):
    """The source, but with ``values[y]`` at column ``index[y]`` of each row y."""
    cdef Plan values

    def __init__(self, Plan src, Plan values, Plan index):
        self.prepare(src, index, src.size // index.size, values.scratch)
        self.values = values

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const int64_t* index = self.indices(block, scratch)
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* values = self.values.read(
            block.row, block.rows, scratch + self.slot, rest
        )
        cdef idx y, x, size = self.itemsize
        self.src.read_into(
            block.row * self.width + block.column, block.rows * block.columns, out, rest
        )
        for y in range(block.rows):
            x = index[y] - block.column
            if 0 <= x < block.columns:
                x += y * block.columns
                copy_bytes(out + x * size, values + y * size, size)
