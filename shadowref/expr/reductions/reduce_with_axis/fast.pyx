"""A value is a plain fold. A position is found by folding first and searching after."""
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t

from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.numbers cimport hot, idx, larger, number, smaller
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.slide import slide, widened
from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import Windows
from shadowref.core.reducers import MAXIMUM

cdef enum:
    STRETCH = 64        # elements that are searched side by side
    FEW_COLUMNS = 8     # fewer than this make a poor vector loop

ctypedef void (*Search)(
    int64_t* out, const char* src, const char* extremes, idx rows, idx width
) noexcept nogil
ctypedef void (*UpdateBest)(
    int64_t* out, char* best, const char* src, idx pitch, Block part, bint largest
) noexcept nogil


cdef inline bint beats(number value, number best, bint largest) noexcept nogil:
    """Being "not at most" is true of NaN as well, and nothing beats an earlier NaN."""
    return (best == best) & (not (value <= best if largest else value >= best))


cdef inline bint any_match(const number* src, idx n, number extreme) noexcept nogil:
    cdef int found = 0
    cdef idx i
    for i in range(n):
        found |= (src[i] == extreme) | (src[i] != src[i])
    return found


cdef inline int first_match(const number* src, int n, number extreme) noexcept nogil:
    """With no early exit, this vectorises."""
    cdef int i, found = n - 1
    for i in range(n):
        found = min(found, i | -((src[i] != extreme) & (src[i] == src[i])) & INT_MAX)
    return found


cdef hot search(
    int64_t* out, const number* src, const number* extremes, idx rows, idx width
) noexcept nogil:
    """Find each row's extreme, or its first NaN."""
    cdef idx y, x
    cdef const number* row
    for y in range(rows):
        row, x = src + y * width, 0
        while x + STRETCH < width and not any_match(row + x, STRETCH, extremes[y]):
            x += STRETCH
        if width >= STRETCH:  # the last stretch may overlap the one before
            x = min(x, width - STRETCH)
            out[y] = x + first_match(row + x, STRETCH, extremes[y])
        else:
            out[y] = first_match(row, width, extremes[y])


cdef inline void down_each_column(
    int64_t* out, number* best, const number* src, idx pitch, Block part, bint largest
) noexcept nogil:
    cdef idx y, x
    cdef number so_far
    for x in range(part.columns):
        so_far = best[x]
        for y in range(part.rows):
            if beats(src[y * pitch + x], so_far, largest):  # which is rare
                out[x] = part.row + y
                best[x] = so_far = src[y * pitch + x]


cdef inline void across_columns(
    int64_t* out, number* best, const number* src, idx pitch, Block part, bint largest
) noexcept nogil:
    cdef idx y, x
    cdef number value
    cdef bint wins
    for y in range(part.rows):
        for x in range(part.columns):
            value = src[y * pitch + x]
            wins = beats(value, best[x], largest)
            out[x] = max(out[x], (part.row + y) & -<int64_t>wins)
            best[x] = larger(value, best[x]) if largest else smaller(value, best[x])


cdef hot update_best(
    int64_t* out, number* best, const number* src, idx pitch, Block part, bint largest
) noexcept nogil:
    """Compare some rows with each column's best so far."""
    cdef idx x
    for x in range(part.columns if part.row == 0 else 0):
        best[x], out[x] = src[x], 0
    if part.columns < FEW_COLUMNS and largest:  # a literal, so that no loop tests it
        down_each_column(out, best, src, pitch, part, True)
    elif part.columns < FEW_COLUMNS:
        down_each_column(out, best, src, pitch, part, False)
    elif largest:
        across_columns(out, best, src, pitch, part, True)
    else:
        across_columns(out, best, src, pitch, part, False)


cdef class Positions(Blocks):
    """The position of the first extreme along the middle of (outer, extent, inner)."""
    cdef Plan src
    cdef idx extent, slot
    cdef Search search
    cdef UpdateBest update_best

    cdef int prepare(self, Plan src, idx size, idx extent, idx capacity) except -1:
        self.src, self.extent = src, extent
        self.slot = scratch_bytes(capacity, src.itemsize)
        cost = extent * (1 + src.cost)
        self.setup(np.dtype(np.int64), size, cost, 2 * self.slot + src.scratch)
        specialised(install_loops, src.dtype)(0, self)
        return 0


cdef class InRows(Positions):
    """For rows that fit the cache."""
    cdef Fold fold

    def __init__(self, Plan src, reducer, idx extent):
        self.prepare(src, src.size // extent, extent, max(sizes.band(), extent))
        self.fold = fold_for(reducer, src.dtype)
        self.cut(1, self.size, sizes.stream_bytes() // src.itemsize // extent)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        self.find(block.row * self.extent, block.rows, self.extent, out, scratch)

    cdef void find(
        self, idx start, idx rows, idx width, char* out, char* scratch
    ) noexcept nogil:
        cdef char* extremes = scratch + self.slot
        cdef const char* band = self.src.read(
            start, rows * width, scratch, extremes + self.slot
        )
        self.fold.windows(extremes, band, Pattern(1, 0, 0, rows, width, width, 1))
        self.search(<int64_t*>out, band, extremes, rows, width)


cdef class InLongRows(InRows):
    """Threads fold runs of each row. Then only the run that won is searched."""
    cdef Plan best_run
    cdef idx length

    def __init__(self, Plan src, reducer, idx length):
        cdef idx run = sizes.band()
        runs = Windows(length, run, run, 0, (length + run - 1) // run)
        extremes = stored(slide(src, reducer, runs, 1), "each run's extreme")
        best_run = positions(extremes, reducer, runs.number, 1)
        self.best_run = stored(best_run, "each row's best run")
        self.length, self.fold = length, fold_for(reducer, src.dtype)
        self.prepare(src, src.size // length, run, run)
        self.cut(1, self.size, 1)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx first = (<int64_t*>self.best_run.first())[block.row] * self.extent
        cdef idx width = min(self.extent, self.length - first)
        self.find(block.row * self.length + first, 1, width, out, scratch)
        (<int64_t*>out)[0] += first


cdef class InColumns(Positions):
    cdef bint largest

    def __init__(self, Plan src, reducer, idx extent, idx inner):
        self.prepare(src, src.size // extent, extent, sizes.band())
        self.largest = reducer is MAXIMUM
        self.cut(inner, 1, sizes.block)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef Block part = Block(0, 0, block.column, block.columns)
        cdef idx pitch, capacity = self.slot // self.src.itemsize
        cdef const char* band
        while part.row < self.extent and not self.cancellation.requested:
            part.rows = min(self.extent - part.row, capacity // part.columns)
            pitch = self.width
            band = self.src.read_rows(
                (block.row * self.extent + part.row) * self.width + block.column,
                part.rows, part.columns, &pitch, scratch, scratch + 2 * self.slot,
            )
            self.update_best(
                <int64_t*>out, scratch + self.slot, band, pitch, part, self.largest
            )
            part.row += part.rows


def install_loops(number _, Positions finder):
    finder.search = <Search><void*>search[number]
    finder.update_best = <UpdateBest><void*>update_best[number]


def positions(src, reducer, extent, inner):
    if inner > 1:
        return InColumns(src, reducer, extent, inner)
    return (InRows if extent <= sizes.band() else InLongRows)(src, reducer, extent)


def reduced(node, src):
    extent, inner = node.axis_size, node.trailing
    if node.return_index:
        if src.dtype.kind == "b":  # so that all true bytes tie
            src = cast(src, "uint8")
        return positions(widened(src, node.reducer, 1), node.reducer, extent, inner)
    totals = reduce_axis(src, node.reducer, node.size // inner, extent, inner)
    return cast(totals, node.dtype)


def launch(node, out, src):
    out.save(reduced(node, src))
