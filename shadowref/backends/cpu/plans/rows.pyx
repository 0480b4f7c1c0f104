"""Layers that first sum up each row, and then work on it: norms and log-softmax.

The plain loop is:

    for row in range(rows):
        summary = summarise(src[row])
        out[row] = write(src[row], summary)

A row is fetched once, and stays in the cache for both steps. One that is too long for
that is summarised in pieces, whose summaries are merged, and is then fetched again.
"""
from shadowref.backends.cpu.plans.plan cimport ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import widened

cdef enum:
    COST = 12           # additions for each element
    MAX_BAND_ROWS = 64


cdef class Rows(Producer):
    """Subclasses define `summarise`, `merge` and `write`."""

    cdef int over(self, Plan src, idx width, dtype, bint reduces) except -1:
        """If it `reduces`, then `write` gives one float64 for a whole row."""
        self.src, self.width, self.rows = widened(src), width, src.size // width
        self.reduces, self.capacity = reduces, sizes.band()
        if reduces:
            self.produce(np.dtype(np.float64), self.rows, dtype)
        else:
            self.produce(self.src.dtype, src.size, dtype)
        self.band_rows = sizes.stream_bytes() // self.src.itemsize // width
        self.band_rows = min(max(self.band_rows, 1), MAX_BAND_ROWS)
        self.task_rows = max(sizes.tile() // (self.band_rows * width), 1)
        self.task_rows *= self.band_rows
        self.tasks = ceil_div(self.rows, self.task_rows)
        self.work = (COST + self.src.cost) * min(self.task_rows, self.rows) * width
        self.slot = scratch_bytes(self.capacity, self.itemsize)
        self.scratch = 2 * self.slot + self.src.scratch
        return 0

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx row = task * self.task_rows, end = min(row + self.task_rows, self.rows)
        while row < end:
            if self.width <= self.capacity:
                self.short_rows(row, min(self.band_rows, end - row), scratch)
            else:
                self.long_row(row, scratch)
            row += self.band_rows

    cdef void short_rows(self, idx first, idx rows, char* scratch) noexcept nogil:
        cdef idx y, outputs = 1 if self.reduces else self.width
        cdef char* rest = scratch + 2 * self.slot
        cdef char* out = self.destination(first * outputs, scratch + self.slot)
        cdef const char* band = self.src.read(
            first * self.width, rows * self.width, scratch, rest
        )
        cdef Piece pieces[MAX_BAND_ROWS]
        cdef Summary summaries[MAX_BAND_ROWS]
        # Each step of a row waits for the one before, but rows can overlap one another.
        for y in range(rows):
            pieces[y] = Piece(
                band + y * self.width * self.src.itemsize,
                out + y * outputs * self.itemsize, first + y, 0, self.width,
            )
        for y in range(rows):
            summaries[y] = self.summarise(pieces[y])
        for y in range(rows):
            self.write(pieces[y], summaries[y])
        self.emit(first * outputs, rows * outputs, out, rest)

    cdef void long_row(self, idx row, char* scratch) noexcept nogil:
        cdef char* rest = scratch + 2 * self.slot
        cdef Piece piece = self.piece(row, 0, scratch)
        cdef Summary summary = self.summarise(piece)
        cdef idx column = piece.count
        while column < self.width and not self.cancellation.requested:
            piece = self.piece(row, column, scratch)
            summary = self.merge(summary, self.summarise(piece))
            column += piece.count
        if self.reduces:
            self.write(piece, summary)
            self.emit(row, 1, piece.out, rest)
            return
        column = 0
        while column < self.width and not self.cancellation.requested:
            piece = self.piece(row, column, scratch)
            self.write(piece, summary)
            self.emit(row * self.width + column, piece.count, piece.out, rest)
            column += piece.count

    cdef Piece piece(self, idx row, idx column, char* scratch) noexcept nogil:
        cdef idx count = min(self.capacity, self.width - column)
        cdef const char* values = self.src.read(
            row * self.width + column, count, scratch, scratch + 2 * self.slot
        )
        cdef idx start = row if self.reduces else row * self.width + column
        cdef char* out = self.destination(start, scratch + self.slot)
        return Piece(values, out, row, column, count)

    cdef Summary summarise(self, Piece piece) noexcept nogil:
        return Summary(0, 0, 0)  # uncounted: every subclass has its own

    cdef Summary merge(self, Summary a, Summary b) noexcept nogil:
        return a  # uncounted: the same

    cdef void write(self, Piece piece, Summary summary) noexcept nogil:
        pass
