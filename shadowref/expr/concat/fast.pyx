"""Seen as a matrix that starts at the axis, each row is one of lhs, then one of rhs."""
from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast


cdef class Concat(Blocks):
    cdef Plan lhs, rhs
    cdef idx seam, staging

    def __init__(self, Plan lhs, Plan rhs, idx rows):
        self.lhs, self.rhs, self.seam = lhs, rhs, lhs.size // rows
        self.staging = scratch_bytes(sizes.band(), lhs.itemsize)
        self.setup(
            lhs.dtype, lhs.size + rhs.size, 1 + max(lhs.cost, rhs.cost),
            self.staging + max(lhs.scratch, rhs.scratch),
        )
        self.cut(self.size // rows, rows, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        self.place(self.lhs, 0, self.seam, block, out, scratch)
        self.place(self.rhs, self.seam, self.width, block, out, scratch)

    cdef void place(
        self, Plan part, idx first, idx end, Block block, char* out, char* scratch
    ) noexcept nogil:
        """Copy what a block shows of the part that fills columns `first` to `end`."""
        cdef idx left = max(first, block.column), pitch = end - first
        cdef idx columns = min(end, block.column + block.columns) - left
        cdef idx start = block.row * pitch + left - first
        cdef const char* found
        out += (left - block.column) * self.itemsize
        if columns > 0 and block.rows == 1:
            part.read_into(start, columns, out, scratch)
        elif columns > 0:
            found = part.read_rows(
                start, block.rows, columns, &pitch, scratch, scratch + self.staging
            )
            copy_rows(out, self.width, found, pitch, block.rows, columns, self.itemsize)


def plan(node, lhs, rhs):
    rows = prod(node.shape[:node.axis])
    return Concat(cast(lhs, node.dtype), cast(rhs, node.dtype), rows)
