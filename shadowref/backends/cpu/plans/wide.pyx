"""Windows that are much wider than their stride, such as a moving sum's.

Folding each on its own would take `size` steps. But neighbours have most of their
elements in common, so fold every 3 neighbours, then every 3 of those results that lie 3
apart, then 9 apart, and so on. A window of 31 is one result each of 1, 3 and 27: the
digits of 31 in base 3. That takes about log(size) steps, for any reducer.

A running sum that adds one element and takes another off would be quicker still, but a
large element, or an infinity, would spoil all the windows after it.
"""
from shadowref.backends.cpu.loops.copies cimport copy_rows, fill_rows
from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.plans.windows cimport Windows, c_windows, end_of, start_of
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import log

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.folds import fold_for

cdef enum:
    BASE = 3            # one trip of `across_windows` folds this many
    MIN_COLUMNS = 16    # a cache line of floats


cdef class Wide(Blocks):
    """The source is (outer, extent, inner), and is taken in *pieces* of its planes."""
    cdef Plan src
    cdef Fold fold
    cdef Windows windows
    cdef idx piece, strip   # the most windows and columns in a piece
    cdef idx slot

    cdef int prepare(self, Plan src, reducer, windows, idx inner) except -1:
        cdef Windows w = c_windows(windows)
        self.src, self.fold, self.windows = src, fold_for(reducer, src.dtype), w
        # A piece reads a window's size more than it gives, so it should be several.
        self.piece = max(3 * w.size, sizes.block // inner) // w.stride + 1
        self.piece = min(self.piece, w.number)
        length = self.piece * w.stride + w.size
        self.strip = min(inner, max(sizes.tile() // length, MIN_COLUMNS))
        self.slot = scratch_bytes(length * self.strip, src.itemsize)
        self.setup(
            src.dtype, src.size // w.extent * w.number,
            w.stride * (2 * log(w.size) + 2 * src.cost), 3 * self.slot + src.scratch,
        )
        return 0

    cdef void fold_piece(
        self, char* out, idx out_pitch, const char* data, idx pitch, Block piece,
        char* scratch,
    ) noexcept nogil:
        """`piece.row` is its first window. `data` is the first row that that reads."""
        cdef const Windows* w = &self.windows
        cdef idx width = piece.columns, size = self.itemsize
        cdef idx starts = (piece.rows - 1) * w.stride + 1, length = starts + w.size - 1
        cdef idx top = start_of(w, piece.row)
        cdef idx rows = max(end_of(w, piece.row + piece.rows - 1) - top, 0)
        cdef idx above = min(max(w.before - piece.row * w.stride, 0), length)
        cdef char* totals = scratch + 2 * self.slot
        if rows < length:  # beyond the data lies the identity, and no window is cut
            fill_rows(scratch, 0, &self.fold.identity, 1, length * width, size)
        if rows < length or pitch != width:
            copy_rows(
                scratch + above * width * size, width, data, pitch, rows, width, size
            )
            data = scratch
        self.fold_every_start(totals, data, starts, width, scratch)
        copy_rows(out, out_pitch, totals, w.stride * width, piece.rows, width, size)

    cdef void fold_every_start(
        self, char* totals, const char* level, idx starts, idx width, char* scratch
    ) noexcept nogil:
        """Each row of `level` is the fold of `span` rows of the source."""
        cdef idx _, span = 1, done = 0, size = self.windows.size
        cdef idx count = starts * width, row_bytes = width * self.itemsize
        cdef char* higher
        while not self.cancellation.requested:
            for _ in range(size // span % BASE):
                if done:
                    self.fold.merge(totals, level + done * row_bytes, count)
                else:
                    copy_rows(totals, 0, level, 0, 1, count, self.itemsize)
                done += span
            if done == size:
                return
            higher = scratch + self.slot if level == scratch else scratch
            self.fold.windows(higher, level, Pattern(
                1, 0, 0, count + (size - BASE * span) * width, 1, BASE, span * width
            ))
            level, span = higher, BASE * span


cdef class WideDown(Wide):
    """For `inner` above 1. It asks its readers to take a whole piece's rows at once."""

    def __init__(self, Plan src, reducer, windows, idx inner):
        self.prepare(src, reducer, windows, inner)
        self.scratch += self.slot
        self.cut(inner, self.windows.number, self.piece * inner)
        self.granularity = self.piece * inner

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const Windows* w = &self.windows
        cdef Block piece = Block(block.row % w.number, block.rows, 0, 0)
        cdef idx top = start_of(w, piece.row), pitch
        cdef idx rows = end_of(w, piece.row + piece.rows - 1) - top
        cdef idx corner = (block.row // w.number * w.extent + top) * self.width
        cdef const char* data = scratch
        while piece.column < block.columns and not self.cancellation.requested:
            piece.columns = min(self.strip, block.columns - piece.column)
            pitch = self.width
            if rows > 0:
                data = self.src.read_rows(
                    corner + block.column + piece.column, rows, piece.columns, &pitch,
                    scratch + 3 * self.slot, scratch + 4 * self.slot,
                )
            self.fold_piece(
                out + piece.column * self.itemsize, block.columns, data, pitch, piece,
                scratch,
            )
            piece.column += piece.columns


cdef class WideAlong(Wide):
    """For `inner` of 1. It fetches as many rows at once as its source prefers."""
    cdef idx staging

    def __init__(self, Plan src, reducer, windows):
        self.prepare(src, reducer, windows, 1)
        cdef const Windows* w = &self.windows
        cdef idx band = min(max(src.granularity, sizes.band()), 2 * sizes.panel())
        if w.extent <= band:
            self.cut(w.number, self.size // w.number, band // w.extent * w.number)
        else:
            self.cut(w.number, 1, self.piece)
        self.granularity = self.max_rows * self.max_columns
        self.staging = max(scratch_bytes(band, src.itemsize), self.slot)
        self.scratch += self.staging

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const Windows* w = &self.windows
        cdef idx y, size = self.itemsize, end = block.column + block.columns
        cdef idx left = start_of(w, block.column), right = end_of(w, end - 1)
        cdef const char* band = scratch
        cdef Block piece = Block(0, 0, 0, 1)
        if right > left:
            band = self.src.read(
                block.row * w.extent + left, (block.rows - 1) * w.extent + right - left,
                scratch + 3 * self.slot, scratch + 3 * self.slot + self.staging,
            )
        for y in range(block.rows):
            piece.row = block.column
            while piece.row < end:
                piece.rows = min(self.piece, end - piece.row)
                self.fold_piece(
                    out, 1,
                    band + (y * w.extent + start_of(w, piece.row) - left) * size,
                    1, piece, scratch,
                )
                out += piece.rows * size
                piece.row += piece.rows


def pays(windows, inner):
    """Tell whether these windows overlap enough, and a piece fits in memory."""
    _, size, stride, _, number, _ = windows.clamped()
    overlap = number * size / (number * stride + size)
    return overlap > sizes.wide_overlap() and size * min(inner, MIN_COLUMNS) <= 2**22
