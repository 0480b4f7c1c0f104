"""Matrices side by side. Concatenating and padding are made of this."""
from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport Buffer, scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes


cdef class Join(Blocks):
    cdef list parts
    cdef Buffer plans       # the same, for use without the GIL
    cdef Buffer starts      # each part's first column, and then the width
    cdef idx count, staging

    def __init__(self, list parts, idx rows):
        first, self.parts, self.count = parts[0], parts, len(parts)
        self.plans = Buffer(np.array([id(part) for part in parts], np.uintp))
        widths = [part.size // rows for part in parts]
        self.starts = Buffer(np.cumsum([0] + widths, dtype=np.intp))
        self.staging = scratch_bytes(sizes.band(), first.itemsize)
        self.setup(
            first.dtype, rows * sum(widths), 1 + max([part.cost for part in parts]),
            self.staging + max([part.scratch for part in parts]),
        )
        self.cut(sum(widths), rows, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const idx* starts = <idx*>self.starts.address
        cdef void** plans = <void**>self.plans.address
        cdef idx k = part_holding(block.column, starts, self.count)
        while starts[k] < block.column + block.columns:
            self.place(<Plan>plans[k], starts[k], starts[k + 1], block, out, scratch)
            k += 1

    cdef void place(
        self, Plan part, idx first, idx end, Block block, char* out, char* scratch
    ) noexcept nogil:
        """Copy what a block shows of the part that fills columns `first` to `end`."""
        cdef idx left = max(first, block.column), pitch = end - first
        cdef idx columns = min(end, block.column + block.columns) - left
        cdef idx start = block.row * pitch + left - first
        cdef const char* found
        out += (left - block.column) * self.itemsize
        if block.rows == 1:
            part.read_into(start, columns, out, scratch)
            return
        found = part.read_rows(
            start, block.rows, columns, &pitch, scratch, scratch + self.staging
        )
        copy_rows(out, self.width, found, pitch, block.rows, columns, self.itemsize)


cdef idx part_holding(idx column, const idx* starts, idx count) noexcept nogil:
    cdef idx low = 0, high = count, middle
    while high - low > 1:
        middle = (low + high) // 2
        if starts[middle] <= column:
            low = middle
        else:
            high = middle
    return low


def join(parts, rows):
    """Put plans of one dtype side by side, each seen as a matrix of `rows` rows."""
    parts = [part for part in parts if part.size]
    return parts[0] if len(parts) == 1 else Join(parts, rows)
