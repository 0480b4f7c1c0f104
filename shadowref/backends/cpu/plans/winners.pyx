"""The gradient of a max pool. A window's *winner* is its first maximum, and takes all.

The plain loop is:

    for i, j in every window:
        y, x = the place of its winner
        out[y, x] += grad[i, j]

As in pools.pyx, a winner is sought down the columns first, and then along that row.
"""
from libc.string cimport memset

from shadowref.backends.cpu.loops.numbers cimport hot, idx, real, select
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div, floor_div
from shadowref.backends.cpu.plans.windows cimport (
    Windows, c_windows, end_covering, end_of, first_covering, start_of
)
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes


# The parts of a thread's scratch, each a slot long.
cdef enum:
    FETCHED, PEAKS, PLACES, BEST, REST


cdef inline void down_the_columns(
    FirstMaximum plan, idx window_row, idx left, idx count, real* peaks, real* places,
    char* scratch,
) noexcept nogil:
    """Find each column's first maximum under one row of windows, and its place."""
    cdef idx x, y, width = plan.across.extent, i = window_row % plan.height
    cdef idx top = start_of(&plan.down, i)
    cdef idx corner = window_row // plan.height * plan.down.extent * width + left
    cdef const real* row
    cdef real first
    cdef bint wins
    for y in range(top, end_of(&plan.down, i)):
        if plan.cancellation.requested:
            return  # uncounted: Ctrl-C would have to hit one window
        row = <const real*>plan.src.read(
            corner + y * width, count, scratch, scratch + REST * plan.slot
        )
        first = <real>(y * width + left)
        for x in range(count):
            wins = (y == top) | beats(row[x], peaks[x])
            peaks[x] = select(wins, row[x], peaks[x])
            places[x] = select(wins, first + <real><int>x, places[x])


cdef inline void challenge(
    real* best, real* winners, const real* peaks, const real* places, idx count,
    idx stride,
) noexcept nogil:
    """Let one column of each window try. In a tie, the earlier place wins."""
    cdef idx j
    cdef real peak, place
    cdef bint wins
    for j in range(count):
        peak, place = peaks[j * stride], places[j * stride]
        wins = beats(peak, best[j]) | (not beats(best[j], peak)) & (place < winners[j])
        best[j] = select(wins, peak, best[j])
        winners[j] = select(wins, place, winners[j])


cdef hot find_winners(
    FirstMaximum plan, Block block, real* winners, char* scratch
) noexcept nogil:
    cdef const Windows* w = &plan.across
    cdef idx end = block.column + block.columns, tap, first, last, j, x
    cdef idx left = start_of(w, block.column), right = end_of(w, end - 1)
    cdef real* peaks = <real*>(scratch + PEAKS * plan.slot)
    cdef real* places = <real*>(scratch + PLACES * plan.slot)
    cdef real* best = <real*>(scratch + BEST * plan.slot)
    down_the_columns(plan, block.row, left, right - left, peaks, places, scratch)
    for j in range(block.columns):
        x = start_of(w, block.column + j) - left
        best[j], winners[j] = peaks[x], places[x]
    for tap in range(max(w.before - (end - 1) * w.stride, 0) + 1, w.size):
        first = max(ceil_div(w.before - tap, w.stride), block.column)
        last = min(floor_div(w.extent - 1 + w.before - tap, w.stride), end - 1)
        if last < block.column:
            return
        j, x = first - block.column, first * w.stride + tap - w.before - left
        if w.stride == 1:  # a literal stride makes a vector loop
            challenge(best + j, winners + j, peaks + x, places + x, last + 1 - first, 1)
        elif w.stride == 2:
            challenge(best + j, winners + j, peaks + x, places + x, last + 1 - first, 2)
        else:
            challenge(
                best + j, winners + j, peaks + x, places + x, last + 1 - first, w.stride
            )


cdef class FirstMaximum(Blocks):
    """For each window, the place of its winner in its plane, as a float."""
    cdef Plan src
    cdef Windows down, across
    cdef idx slot

    def __init__(self, Plan src, down, across, idx size):
        self.src, self.down, self.across = src, c_windows(down), c_windows(across)
        cdef idx window = min(across.size, across.extent)
        self.slot = scratch_bytes(sizes.band() + window, src.itemsize)
        cost = (2 + src.cost) * min(down.size, down.extent) * min(window, across.stride)
        self.setup(src.dtype, size, cost + 4 * window, REST * self.slot + src.scratch)
        self.cut(across.number, down.number, sizes.band() // self.across.stride)
        self.max_rows = 1

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        if self.itemsize == 4:
            find_winners(self, block, <float*>out, scratch)
        else:
            find_winners(self, block, <double*>out, scratch)


cdef inline void add_at(
    real* out, idx start, idx size, const real* places, const real* amounts, idx count
) noexcept nogil:
    """`out` has the places from `start` on. Winners elsewhere are another block's."""
    cdef idx j, place
    for j in range(count):
        place = <idx>places[j] - start
        if 0 <= place < size:
            out[place] += amounts[j]


cdef class ToWinners(Blocks):
    """Adds each window's amount at the place of its winner."""
    cdef Plan amounts, winners
    cdef Windows down, across
    cdef idx capacity, slot

    def __init__(self, Plan amounts, Plan winners, down, across, idx size):
        self.amounts, self.winners = amounts, winners
        self.down, self.across = c_windows(down), c_windows(across)
        self.capacity = sizes.block
        self.slot = scratch_bytes(self.capacity, amounts.itemsize)
        cost = 1 + (8 + amounts.cost + winners.cost) * amounts.size / size
        scratch = 2 * self.slot + max(amounts.scratch, winners.scratch)
        self.setup(amounts.dtype, size, cost, scratch)
        self.cut(across.extent, down.extent, sizes.tile())
        if down.extent * across.extent <= sizes.tile():
            self.granularity = down.extent * across.extent  # no winner is sought twice

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx top = block.row % self.height, number = self.across.number
        cdef idx row = first_covering(&self.down, top)
        cdef idx end = end_covering(&self.down, top + block.rows - 1)
        cdef idx left = first_covering(&self.across, block.column)
        cdef idx right = end_covering(&self.across, block.column + block.columns - 1)
        cdef idx plane = block.row // self.height * self.down.number * number
        cdef idx rows = end - row if right - left == number else 1
        memset(out, 0, block.rows * block.columns * self.itemsize)
        while row < end:
            self.add_windows(
                block, plane + row * number + left, rows * (right - left), out, scratch
            )
            row += rows

    cdef void add_windows(
        self, Block block, idx first, idx count, char* out, char* scratch
    ) noexcept nogil:
        cdef idx start = block.row % self.height * self.width + block.column
        cdef idx n, size = block.rows * block.columns
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* places
        cdef const char* amounts
        while count > 0 and not self.cancellation.requested:
            n = min(count, self.capacity)
            places = self.winners.read(first, n, scratch, rest)
            amounts = self.amounts.read(first, n, scratch + self.slot, rest)
            if self.itemsize == 4:
                add_at(<float*>out, start, size, <float*>places, <float*>amounts, n)
            else:
                add_at(<double*>out, start, size, <double*>places, <double*>amounts, n)
            first, count = first + n, count - n
