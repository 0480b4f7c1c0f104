"""Reading and writing where an index operand says. The indices are checked already."""
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.copies cimport MAX_RANK, Axis, LoopNest
from shadowref.backends.cpu.loops.numbers cimport flat, idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import constant
from shadowref.core.indices import row_major_strides, with_item

cdef enum:
    # Asking a plan for a span costs about as much as computing this many elements.
    CALL_COST = 64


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
    """Each row of the output is a span of the source.

    Where it starts is a sum of steps: the row's place on each of its axes, and its
    index on the indexed one. They are in bytes if the source is `memory`, or else in
    elements.
    """
    cdef Leaf memory
    cdef LoopNest rows      # the axes that number the output's rows
    cdef Axis indexed

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const int64_t* index = self.indices(block, scratch)
        cdef idx length = block.columns * self.itemsize
        if self.memory is None:
            gather_rows(self, block, index, out, 0, scratch + self.slot)
        elif length == 1:  # a literal length needs no call
            gather_rows(self, block, index, out, 1, NULL)
        elif length == 2:
            gather_rows(self, block, index, out, 2, NULL)
        elif length == 4:
            gather_rows(self, block, index, out, 4, NULL)
        elif length == 8:
            gather_rows(self, block, index, out, 8, NULL)
        elif length == 12:
            gather_rows(self, block, index, out, 12, NULL)
        else:
            gather_rows(self, block, index, out, length, NULL)


cdef flat gather_rows(
    Gather plan, Block block, const int64_t* index, char* out, idx length, char* scratch
) noexcept nogil:
    """Copy rows of `length` bytes from memory, or if that is 0, ask the source."""
    cdef idx places[MAX_RANK]
    cdef const Axis* axes = plan.rows.axes
    cdef int axis, last = plan.rows.rank - 1
    cdef idx i, run, first, done = 0, start = block.column, step = axes[last].src_step
    cdef idx extent = plan.indexed.extent, stride = plan.indexed.src_step
    if length:
        start = <idx>plan.memory.first() + block.column * plan.itemsize
    for axis in reversed(range(last + 1)):
        places[axis] = block.row % axes[axis].extent
        start += places[axis] * axes[axis].src_step
        block.row //= axes[axis].extent
    while done < block.rows:
        run = min(axes[last].extent - places[last], block.rows - done)
        for i in range(done, done + run):
            first = start + (index[i] + extent * (index[i] < 0)) * stride
            start += step
            if length:
                memcpy(out + i * length, <const char*>first, length)
            else:
                plan.src.read_into(
                    first, block.columns,
                    out + i * block.columns * plan.itemsize, scratch,
                )
        done += run
        places[last] += run
        axis = last
        while axis and places[axis] == axes[axis].extent:  # carry, as an odometer does
            start += axes[axis - 1].src_step - places[axis] * axes[axis].src_step
            places[axis] = 0
            axis -= 1
            places[axis] += 1


def gather(Plan src, tuple src_shape, Plan index, tuple index_shape, int axis):
    """Do as ``np.take_along_axis`` does."""
    others = with_item(src_shape, axis, 1)
    shape = tuple(map(max, others, index_shape))
    if not src.size:  # so no index is valid, and this is never read
        return constant(0, src.dtype, prod(shape))
    cdef Gather plan = Gather()
    view, strides, unit = view_of(src, src_shape), row_major_strides(src_shape), 1
    if isinstance(view, Leaf) and (<Leaf>view).aligned and not (<Leaf>view).swapped:
        plan.memory, strides, unit = view, view.strides, src.itemsize
    # A row is as many last axes as one index serves, and as lie together.
    split, width = len(shape), 1
    while split - 1 > axis and index_shape[split - 1] == 1:
        if shape[split - 1] > 1 and strides[split - 1] != width * unit:
            break
        split, width = split - 1, width * shape[split - 1]
    rows = prod(shape[:split])
    if plan.memory is None and width < CALL_COST and rows * CALL_COST > src.size:
        return gather(stored(src, "the table"), src_shape, index, index_shape, axis)
    plan.indexed = Axis(src_shape[axis], 0, strides[axis])
    plan.rows.rank, plan.rows.axes[0] = 1, Axis(1, 0, 0)
    for extent, own, stride in zip(shape[:split], others, strides):
        if extent > 1:
            plan.rows.axes[plan.rows.rank] = Axis(extent, 0, stride if own > 1 else 0)
            plan.rows.rank += 1
    plan.prepare(src, stretched(index, index_shape[:split], shape[:split]), width, 0)
    plan.max_rows = min(plan.max_rows, sizes.block)
    return plan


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
