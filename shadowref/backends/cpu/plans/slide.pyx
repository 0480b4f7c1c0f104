"""Sliding a window along one axis. Pools and reductions are made of this.

The source is seen as ``(outer, extent, inner)``. The plain loop is:

    for o, i, x in every index of out:
        out[o, i, x] = reducer.identity
        for y in range(start_of(i), end_of(i)):
            out[o, i, x] = reducer(out[o, i, x], src[o, y, x])

`Down` (for `inner` above 1) and `Along` (for 1) fetch a *band* of the source that fits
the cache, and hand all its windows to one vector loop, in loops/folds.pyx.

A pool slides along each axis in turn: see pools.pyx. Windows that overlap a great deal
share their work: see wide.pyx.
"""
from shadowref.backends.cpu.loops.copies cimport Axis, copy_2d
from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.plans.windows cimport (
    Windows, alike_from, c_windows, end_of, start_of
)

from math import gcd

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans import wide
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.loops.working import sum_dtype
from shadowref.core.reducers import SUM

cdef enum:
    SHORT_ROW = 64      # fewer windows than this in a row make a poor vector loop
    MAX_WASTE = 4       # elements that may be computed for each one that is wanted


cdef class Slide(Blocks):
    cdef Plan src
    cdef Fold fold
    cdef Windows windows
    cdef idx capacity   # source elements that are fetched at a time
    cdef idx staging    # the bytes that they take

    cdef int prepare(
        self, Plan src, reducer, windows, idx capacity, idx spare
    ) except -1:
        self.src, self.fold = src, fold_for(reducer, src.dtype)
        self.windows, self.capacity = c_windows(windows), capacity
        self.staging = 0 if src.is_dense else scratch_bytes(capacity, src.itemsize)
        cdef idx size = min(self.windows.size, self.windows.extent)
        self.setup(
            src.dtype, src.size // self.windows.extent * self.windows.number,
            size + src.cost * min(size, self.windows.stride),
            self.staging + spare + src.scratch,
        )
        return 0


cdef class Down(Slide):
    """Windows of whole rows, for `inner` above 1. Each output row folds a few rows."""
    cdef idx band_rows

    def __init__(self, Plan src, reducer, windows, idx inner):
        self.prepare(src, reducer, windows, 2 * sizes.band(), 0)
        self.cut(inner, self.size // inner, sizes.band())
        self.band_rows = self.capacity // inner

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx rows
        while block.rows > 0:
            rows = self.rows_in_one_band(block)
            if rows:
                self.fold_band(block, rows, out, scratch)
            else:
                rows = 1
                self.fold_row_by_row(block, out, scratch)
            block.row += rows
            block.rows -= rows
            out += rows * block.columns * self.itemsize

    cdef idx rows_in_one_band(self, Block block) noexcept nogil:
        """Count the output rows whose source rows can be fetched together."""
        cdef const Windows* w = &self.windows
        cdef idx left = w.number - block.row % w.number
        if self.src.is_dense:
            return block.rows
        if block.columns < self.width or min(w.size, w.extent) > self.band_rows:
            return 0
        if w.stride > MAX_WASTE * w.size:  # most of a band would go unread
            return 1
        if w.extent <= self.band_rows:  # small planes: several at once
            return min(block.rows, left + (self.band_rows // w.extent - 1) * w.number)
        return min(block.rows, left, (self.band_rows - w.size) // w.stride + 1)

    cdef void fold_band(
        self, Block block, idx rows, char* out, char* scratch
    ) noexcept nogil:
        cdef const Windows* w = &self.windows
        cdef idx plane = block.row // w.number, i = block.row % w.number, run
        cdef idx last = block.row + rows - 1, width = self.width
        cdef idx top = plane * w.extent + start_of(w, i)
        cdef idx bottom = last // w.number * w.extent + end_of(w, last % w.number)
        cdef const char* band = scratch
        cdef Pattern p = Pattern(
            1, block.columns, w.stride * width, block.columns, 1, 0, width
        )
        if bottom > top:
            band = self.src.read(
                top * width, (bottom - top) * width, scratch, scratch + self.staging
            )
        while rows > 0:
            run = alike_from(w, i, min(w.number, i + rows))
            p.rows, p.count, p.size = run, block.columns, end_of(w, i) - start_of(w, i)
            if w.stride == 1 and block.columns == width:  # the rows join up
                p.rows, p.count = 1, run * width
            self.fold.windows(out, band + self.itemsize * (
                (plane * w.extent + start_of(w, i) - top) * width + block.column
            ), p)
            out += run * block.columns * self.itemsize
            rows -= run
            i += run
            if i == w.number:
                plane, i = plane + 1, 0

    cdef void fold_row_by_row(
        self, Block block, char* out, char* scratch
    ) noexcept nogil:
        cdef const Windows* w = &self.windows
        cdef idx y, i = block.row % w.number, top = start_of(w, i)
        cdef idx corner = block.row // w.number * w.extent * self.width + block.column
        cdef char* rest = scratch + self.staging
        cdef const char* row
        if end_of(w, i) <= top:
            self.fold.windows(out, NULL, Pattern(1, 0, 0, block.columns, 1, 0, 0))
            return
        self.src.read_into(corner + top * self.width, block.columns, out, rest)
        for y in range(top + 1, end_of(w, i)):
            if self.cancellation.requested:
                return
            row = self.src.read(corner + y * self.width, block.columns, scratch, rest)
            self.fold.merge(out, row, block.columns)


cdef class Along(Slide):
    """Windows within each row, for `inner` of 1."""
    cdef idx spare          # bytes for `fold_short_rows`
    cdef idx common_step    # divides both the row length and the stride

    def __init__(self, Plan src, reducer, windows):
        cdef Windows w = c_windows(windows)
        # Memory needs no staging, so a long window of it is best left uninterrupted.
        cdef idx band = sizes.band() * (8 if src.is_dense and w.size > SHORT_ROW else 1)
        cdef idx capacity = max(band, min(w.size, w.extent))
        self.spare = scratch_bytes(band, src.itemsize)
        self.common_step = gcd(w.extent, w.stride)
        self.prepare(src, reducer, windows, capacity, self.spare)
        if w.extent <= band:
            self.cut(w.number, self.size // w.number, sizes.tile())
            self.max_rows = band // w.extent
        else:  # a row is fetched in pieces
            self.cut(w.number, 1, max(capacity - w.size, 0) // w.stride + 1)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const Windows* w = &self.windows
        cdef idx i = block.column, end = block.column + block.columns
        cdef idx left = start_of(w, i), right = end_of(w, end - 1)
        cdef const char* band = scratch
        cdef const char* first
        cdef Pattern p = Pattern(block.rows, block.columns, w.extent, 0, w.stride, 0, 1)
        if block.rows > 1:  # the source prefers whole rows
            left, right = 0, w.extent
        if right > left:
            band = self.src.read(
                block.row * w.extent + left, (block.rows - 1) * w.extent + right - left,
                scratch, scratch + self.staging + self.spare,
            )
        while i < end:
            p.count, p.size = alike_from(w, i, end), end_of(w, i) - start_of(w, i)
            first = band + (start_of(w, i) - left) * self.itemsize
            if p.rows > 1 and p.count < SHORT_ROW and p.size > 1:
                self.fold_short_rows(out, first, p, scratch + self.staging)
            else:
                self.fold.windows(out, first, p)
            out += p.count * self.itemsize
            i += p.count

    cdef void fold_short_rows(
        self, char* out, const char* src, Pattern p, char* spare
    ) noexcept nogil:
        """Treat the band as one long row, then drop the windows that are not ours."""
        cdef idx step = p.src_pitch if p.count == 1 else self.common_step
        cdef idx per_row = p.src_pitch // step, skip = p.stride // step
        cdef idx size = self.itemsize
        cdef Pattern joined = Pattern(
            1, 0, 0, (p.rows - 1) * per_row + (p.count - 1) * skip + 1, step, p.size, 1
        )
        if per_row == p.count == p.out_pitch:  # they are all ours
            self.fold.windows(out, src, joined)
        elif per_row > MAX_WASTE * p.count:
            self.fold.windows(out, src, p)
        else:
            self.fold.windows(spare, src, joined)
            copy_2d(
                out, spare, Axis(p.rows, p.out_pitch * size, per_row * size),
                Axis(p.count, size, skip * size), size,
            )


def slide(Plan src, reducer, windows, inner):
    """Fold the windows of the middle axis of ``(outer, windows.extent, inner)``."""
    if windows == (windows.extent, 1, 1, 0, windows.extent, 1):
        return src
    if wide.pays(windows, inner):
        if inner == 1:
            return wide.WideAlong(src, reducer, windows)
        return wide.WideDown(src, reducer, windows, inner)
    if inner == 1:
        return Along(src, reducer, windows)
    return Down(src, reducer, windows, inner)


def widened(Plan src, reducer, terms):
    """Cast a plan to the dtype in which `terms` of its elements are folded."""
    return cast(src, sum_dtype(src.dtype, terms if reducer is SUM else 1))
