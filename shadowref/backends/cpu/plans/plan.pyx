"""The interface that every expression's fast path implements.

mshadow's ``Plan::Eval`` gives one element, and a C++ compiler inlines the nested
calls. Here ``Plan.read`` gives a *span* of elements. The calls stay virtual, but each
pays for thousands of elements, so trees fuse with no compiler at run time.

A plan cuts any request into pieces that suit it, so it needs the same scratch whatever
is asked: its own, then its hungriest operand's. Plans do not change as they run, so all
the threads of a job share one.
"""
from libc.string cimport memcpy

from shadowref.backends.cpu.runtime import schedule


cdef class Plan:
    """The elements of an expression, numbered in row-major order."""

    cdef int setup(self, dtype, idx size, double cost, idx scratch) except -1:
        self.dtype, self.itemsize = dtype, dtype.itemsize
        self.size, self.cost, self.scratch = size, cost, scratch
        self.granularity = 1
        return 0

    cdef char* first(self) noexcept nogil:
        """Where element 0 lies in this run, if it lies in memory."""
        return NULL  # uncounted: it is asked only of a `Leaf`

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        """Give `count` elements from `start` on: in `buf`, or where they lie now."""
        return NULL  # uncounted: every subclass has its own

    cdef void read_into(
        self, idx start, idx count, char* out, char* scratch
    ) noexcept nogil:
        """Like `read`, but the elements always end up in `out`."""
        cdef const char* found = self.read(start, count, out, scratch)
        if found != out:
            memcpy(out, found, count * self.itemsize)

    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil:
        """Give runs of `columns` that start `pitch` elements apart.

        `pitch` is changed to how far apart they are in the answer.
        """
        cdef idx row
        if self.is_dense:
            return self.first() + start * self.itemsize
        if columns == pitch[0]:
            return self.read(start, rows * columns, buf, scratch)
        for row in range(rows):
            self.read_into(
                start + row * pitch[0], columns,
                buf + row * columns * self.itemsize, scratch,
            )
        pitch[0] = columns
        return buf


cdef class Blocks(Plan):
    """A plan that thinks in rows and columns. Subclasses define `fill`."""

    cdef int cut(self, idx width, idx height, idx limit) except -1:
        """Ask for at most `limit` elements at a time, within one plane of `height`."""
        self.width, self.height = width, height
        self.max_columns = min(width, max(limit, 1))
        self.max_rows = min(height, max(limit // width, 1))
        self.granularity = self.max_columns
        self.cancellation = schedule.current().cancellation
        return 0

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        """Write one block. Its `row` counts on through all the planes."""

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef Block block
        cdef idx done = 0
        while done < count and not self.cancellation.requested:
            block.row = (start + done) // self.width
            block.column = (start + done) % self.width
            block.columns = min(
                self.width - block.column, count - done, self.max_columns
            )
            block.rows = 1
            if block.columns == self.width:
                block.rows = min(
                    (count - done) // self.width,
                    self.max_rows,
                    self.height - block.row % self.height,
                )
            self.fill(block, buf + done * self.itemsize, scratch)
            done += block.rows * block.columns
        return buf
