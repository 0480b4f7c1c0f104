"""Strided views: the one plan behind every expression that only remaps indices.

Element ``(i, j, ...)`` of a view lies at ``offset + i * strides[0] + j * ...``. A
transpose permutes the strides, a mirror negates one, a broadcast makes one zero and a
crop moves the offset. A view of a view is again a view, so any chain of them is one
copy. A `Leaf` looks at memory, and `remap.Remap` at the output of another plan.
"""
from shadowref.backends.cpu.loops.copies cimport copy_box, swap_bytes
from shadowref.backends.cpu.loops.numbers cimport magnitude

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.runtime import schedule
from shadowref.core.layout import Layout, layout_fields
from shadowref.core.symbols import Symbol

cdef enum:
    # A transpose reads this many rows together at least, which is a cache line of
    # floats, and at most. More would hold more pages open than the TLB has entries.
    MIN_TRANSPOSED_ROWS = 16
    MAX_TRANSPOSED_ROWS = 1024


cdef class View(Plan):
    """What `Leaf` and `Remap` share. Each has its own unit for strides."""

    cdef int lay_out(self, tuple shape, tuple strides, idx offset, idx unit) except -1:
        cdef Axis* axes = self.layout.axes
        cdef int axis, rank = 0
        cdef idx inner = self.itemsize
        self.shape, self.strides, self.offset = shape, strides, offset
        for extent, stride in zip(shape, strides):
            if extent == 1 or self.size == 0:
                continue
            if rank and axes[rank - 1].src_step == extent * stride:
                axes[rank - 1].extent *= extent
                axes[rank - 1].src_step = stride
            else:
                axes[rank] = Axis(extent, 0, stride)
                rank += 1
        if rank == 0:
            axes[0], rank = Axis(1, 0, unit), 1
        self.layout.rank = rank
        for axis in reversed(range(rank)):
            axes[axis].out_step = inner
            inner *= axes[axis].extent
        self.granularity = transposing_granularity(&self.layout, unit)
        return 0

    cdef idx next_box(
        self, idx start, idx count, LoopNest* box, idx* offset
    ) noexcept nogil:
        """Find the largest box that begins a span, and return its size."""
        box.rank, offset[0] = 0, self.offset
        return grow_box(box, offset, self.layout.axes, self.layout.rank, start, count)

    cdef void copy(
        self, LoopNest* box, idx offset, char* out, char* scratch
    ) noexcept nogil:
        """Copy out the box whose first element is at `offset`."""

    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil:
        """Copy many rows as one box, so that what they share is fetched only once.

        The nine rows that im2col makes of a channel then pad it once, not nine times.
        """
        cdef int split = self.axes_above(pitch[0]), axis
        cdef idx row = 0, column, tall = 1, wide, offset
        cdef char* out
        cdef LoopNest box
        if (
            split == 0 or self.is_dense or columns == pitch[0]
            or start % pitch[0] + columns > pitch[0]
        ):
            return Plan.read_rows(self, start, rows, columns, pitch, buf, scratch)
        while row < rows:
            column = 0
            while column < columns:
                box.rank, offset = 0, self.offset
                tall = grow_box(
                    &box, &offset, self.layout.axes, split,
                    start // pitch[0] + row, rows - row,
                )
                for axis in range(box.rank):  # rows lie closer together in `buf`
                    box.axes[axis].out_step //= pitch[0]
                    box.axes[axis].out_step *= columns
                wide = grow_box(
                    &box, &offset, self.layout.axes + split, self.layout.rank - split,
                    start % pitch[0] + column, columns - column,
                )
                out = buf + (row * columns + column) * self.itemsize
                self.copy(&box, offset, out, scratch)
                column += wide
            row += tall
        pitch[0] = columns
        return buf

    cdef int axes_above(self, idx pitch) noexcept nogil:
        """Count the axes that number rows of `pitch` elements, or 0 if none do."""
        cdef int axis
        for axis in range(self.layout.rank - 1):
            if self.layout.axes[axis].out_step == pitch * self.itemsize:
                return axis + 1
        return 0


cdef idx grow_box(
    LoopNest* box, idx* offset, const Axis* axes, int rank, idx start, idx count
) noexcept nogil:
    """Add to `box` the largest box of `axes` that begins a span. Return its size."""
    cdef int axis, top = rank - 1
    cdef idx inner = 1, taken, position = start
    while top > 0 and position % axes[top].extent == 0:
        if inner * axes[top].extent > count:
            break
        position //= axes[top].extent
        inner *= axes[top].extent
        top -= 1
    taken = min(axes[top].extent - position % axes[top].extent, count // inner)
    for axis in reversed(range(top + 1)):
        offset[0] += position % axes[axis].extent * axes[axis].src_step
        position //= axes[axis].extent
    for axis in range(top, rank):
        box.axes[box.rank + axis - top] = axes[axis]
    box.axes[box.rank].extent = taken
    box.rank += rank - top
    return taken * inner


cdef idx transposing_granularity(const LoopNest* layout, idx unit) except -1:
    """Ask for many rows at once when one row would use a sliver of each cache line."""
    cdef int axis
    cdef idx rows, inner = 1
    cdef Axis last = layout.axes[layout.rank - 1]
    if magnitude(last.src_step) <= 2 * unit:  # whole rows are one box and not three
        return last.extent if layout.rank > 1 and 4 * last.extent <= sizes.block else 1
    for axis in reversed(range(layout.rank)):
        if layout.axes[axis].src_step == unit and inner <= sizes.panel() // 4:
            rows = max(sizes.panel() // inner, MIN_TRANSPOSED_ROWS)
            return min(layout.axes[axis].extent, rows, MAX_TRANSPOSED_ROWS) * inner
        inner *= layout.axes[axis].extent
    return 1


cdef class Leaf(View):
    """Memory of any strides, alignment and byte order. Strides are in bytes."""

    cdef int point(self, tuple shape, tuple strides, idx offset) except -1:
        self.lay_out(shape, strides, offset, self.itemsize)
        cdef Axis inner = self.layout.axes[self.layout.rank - 1]
        if self.aligned and not self.swapped:
            self.repeats = inner.extent if inner.src_step == 0 else 1
            self.is_dense = self.layout.rank == 1 and inner.src_step == self.itemsize
            is_long = inner.extent * self.itemsize >= sizes.long_row()
            if inner.src_step == self.itemsize and (is_long or self.is_dense):
                self.row = inner.extent
            self.is_stream = self.row or self.repeats == self.size
        return 0

    def restride(self, tuple shape, tuple strides, offset=0):
        """Return another view of the same memory."""
        cdef Leaf view = Leaf.__new__(Leaf)
        view.setup(self.dtype, prod(shape), 1, 0)
        view.buffer = self.buffer
        view.swapped, view.aligned = self.swapped, self.aligned
        view.point(shape, strides, self.offset + offset)
        return view

    def as_array(self):
        """Return an ndarray over this memory, which is valid during this run."""
        dtype = self.dtype.newbyteorder() if self.swapped else self.dtype
        layout = Layout(dtype, self.shape, self.strides, self.aligned, "cpu")
        return layout.at(<size_t>self.first())

    cdef char* first(self) noexcept nogil:
        return self.buffer.address + self.offset

    cdef const char* element(self, idx position) noexcept nogil:
        cdef const char* address = self.first()
        cdef int axis
        for axis in range(self.layout.rank - 1, 0, -1):
            address += position % self.layout.axes[axis].extent * (
                self.layout.axes[axis].src_step
            )
            position //= self.layout.axes[axis].extent
        return address + position * self.layout.axes[0].src_step

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef LoopNest box
        cdef idx offset, taken, done = 0
        if self.is_dense:
            return self.first() + start * self.itemsize
        if self.row and start % self.row + count <= self.row:
            return self.element(start)
        while done < count:
            taken = self.next_box(start + done, count - done, &box, &offset)
            if taken == count and box.rank == 1 and self.aligned and not self.swapped:
                if box.axes[0].src_step == self.itemsize:
                    return self.buffer.address + offset  # part of a row, in order
            self.copy(&box, offset, buf + done * self.itemsize, scratch)
            done += taken
        if self.swapped:
            swap_bytes(buf, count, self.itemsize)
        return buf

    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil:
        if self.swapped:  # only `read` puts bytes in order
            return Plan.read_rows(self, start, rows, columns, pitch, buf, scratch)
        return View.read_rows(self, start, rows, columns, pitch, buf, scratch)

    cdef void copy(
        self, LoopNest* box, idx offset, char* out, char* scratch
    ) noexcept nogil:
        copy_box(out, self.buffer.address + offset, box.axes, box.rank, self.itemsize)

    cdef void write(self, idx start, idx count, char* values) noexcept nogil:
        """Undo `read`. It may spoil `values`."""
        cdef LoopNest box
        cdef Axis* axis
        cdef idx i, offset, taken, done = 0
        if self.swapped:
            swap_bytes(values, count, self.itemsize)
        while done < count:
            taken = self.next_box(start + done, count - done, &box, &offset)
            for i in range(box.rank):
                axis = &box.axes[i]
                axis.out_step, axis.src_step = axis.src_step, axis.out_step
            copy_box(
                self.buffer.address + offset, values + done * self.itemsize,
                box.axes, box.rank, self.itemsize,
            )
            done += taken


def leaf_in(Buffer buffer, layout, idx offset=0):
    """Return the plan that reads or writes elements in a buffer."""
    cdef Leaf plan = Leaf.__new__(Leaf)
    plan.buffer, plan.aligned = buffer, layout.aligned
    plan.swapped = not layout.dtype.isnative
    dtype = layout.dtype.newbyteorder("=") if plan.swapped else layout.dtype
    plan.setup(dtype, prod(layout.shape), 1, 0)
    plan.point(layout.shape, layout.strides, offset)
    return plan


def table(array):
    """Return the plan that reads an ndarray, which is the same in every run."""
    schedule.current().table_bytes += array.nbytes
    return leaf_in(Buffer(array), Layout(*layout_fields(array, "cpu")))


def temporary(size, dtype, purpose):
    """Return the plan of fresh memory, which lasts until the end of this pass."""
    buffer = schedule.current().allocate(size, dtype, purpose)
    return leaf_in(buffer, Layout(dtype, (size,), (dtype.itemsize,), True, "cpu"))


def constant(value, dtype, size, stored=None):
    """Return the plan of `size` elements that all equal `value`, rounded to `dtype`.

    `value` may be one of the program's numbers. The plan's dtype is `stored`, if given.
    """
    dtype, stored = np.dtype(dtype), np.dtype(dtype if stored is None else stored)
    if isinstance(value, Symbol):
        buffer = schedule.current().number(value._place, dtype, stored)
    else:
        buffer = Buffer(np.array(np.array(value, dtype), stored))
    return leaf_in(buffer, Layout(stored, (size,), (0,), True, "cpu"))
