"""The adjoint of pooling: each element collects from the windows that cover it.

The plain loop is:

    for y, x in every index of out:
        out[y, x] = 0
        for i, j in the windows that cover (y, x):
            if there are no keys, or keys[y, x] == winners[i, j]:
                out[y, x] += amounts[i, j]

Its inner loop is short and has a branch. So `Spread` turns it inside out: it clears a
block of the output, and adds one whole row of windows at a time, in `add_row`.
"""
from libc.string cimport memset

from shadowref.backends.cpu.loops.numbers cimport hot, idx, number, select
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.plans.windows cimport (
    Windows, c_windows, end_covering, end_of, first_covering, start_of
)

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.view import constant
from shadowref.backends.cpu.loops.working import specialised, sum_dtype
from shadowref.core import Windows as Axis


# One row of windows, and the output rows under it.
cdef struct WindowRow:
    const Windows* across
    idx column, columns     # of the output
    idx first, end          # the windows that touch those columns
    idx rows
    idx window_height, phase    # for `fill_tiled`: the first row's place in its window
    char* out
    const char* keys        # laid out like out, or NULL if every element collects
    const char* winners     # from window `first` on
    const char* amounts
    char* spare             # scratch for two rows

ctypedef void (*AddRow)(const WindowRow* h, void* _) noexcept nogil


cdef inline const number* stretch(
    number* wide, const number* row, idx n, idx phase, idx stride, idx reach
) noexcept nogil:
    """Repeat each element `stride` times, with zeros from the `reach`-th copy on.

    The first element has had `phase` copies already.
    """
    cdef number zero = 0
    cdef idx i = 0, j, pairs
    if stride == 1:
        return row
    if stride == 2 and phase == 0:  # the common case, written so that it vectorises
        pairs = n // 2
        for j in range(pairs):
            wide[2 * j] = row[j]
            wide[2 * j + 1] = select(reach > 1, row[j], zero)
        i, row = 2 * pairs, row + pairs
    while i < n:
        for j in range(min(stride - phase, n - i)):
            wide[i + j] = select(phase + j < reach, row[0], zero)
        i, phase, row = i + stride - phase, 0, row + 1
    return wide


cdef hot add_row(const WindowRow* h, number* _) noexcept nogil:
    """Add one row of windows, a layer at a time.

    Layer `n` is columns ``n * stride`` to ``(n + 1) * stride`` of every window. These
    never overlap, so a layer stretched to the output's width is added at stride 1.
    """
    cdef const Windows* w = h.across
    cdef idx layer, shift, left, right, first, phase, y, i, n
    cdef number zero = 0
    cdef number* out
    cdef const number* keys
    cdef const number* amounts
    cdef const number* winners = NULL
    for layer in range(
        max((h.column + w.before) // w.stride - (h.end - 1), 0),
        min(
            ceil_div(w.size, w.stride),
            (h.column + h.columns - 1 + w.before) // w.stride - h.first + 1,
        ),
    ):
        shift = layer * w.stride - w.before
        left = max(h.first * w.stride + shift, h.column)
        right = min(h.end * w.stride + shift, h.column + h.columns)
        n, first, phase = right - left, 0, 0
        if left == h.column:  # only then is a division needed, which is slow
            first = (left - shift) // w.stride - h.first
            phase = (left - shift) % w.stride
        amounts = stretch(
            <number*>h.spare, <const number*>h.amounts + first,
            n, phase, w.stride, w.size - layer * w.stride,
        )
        if h.keys != NULL:
            winners = stretch(
                <number*>h.spare + h.columns, <const number*>h.winners + first,
                n, phase, w.stride, w.stride,
            )
        for y in range(h.rows):
            out = <number*>h.out + y * h.columns + left - h.column
            if h.keys == NULL:
                for i in range(n):
                    out[i] += amounts[i]
            else:
                keys = <const number*>h.keys + y * h.columns + left - h.column
                for i in range(n):
                    out[i] += select(keys[i] == winners[i], amounts[i], zero)


cdef hot fill_tiled(const WindowRow* h, number* _) noexcept nogil:
    """Write whole rows that lie under windows which tile them, one window each.

    Here `first` to `end` are all the windows of the block, and `column` is unused.
    """
    cdef idx stride = h.across.stride, width = h.columns, y, x, under = h.phase
    cdef idx n = (h.end - h.first) * stride
    cdef number zero = 0
    cdef number* out = <number*>h.out
    cdef const number* keys = <const number*>h.keys
    cdef const number* winners = NULL
    cdef const number* amounts = stretch(
        <number*>h.spare, <const number*>h.amounts, n, 0, stride, stride
    )
    if keys != NULL:
        winners = stretch(
            <number*>h.spare + n, <const number*>h.winners, n, 0, stride, stride
        )
    cdef idx start = 0
    for y in range(h.rows):
        if keys == NULL:
            for x in range(width):
                out[y * width + x] = zero + amounts[start + x]  # as a sum, never -0.0
        else:
            for x in range(width):
                out[y * width + x] = zero + select(
                    keys[y * width + x] == winners[start + x], amounts[start + x], zero
                )
        under += 1
        if under == h.window_height:
            under, start = 0, start + width


cdef class Spread(Blocks):
    cdef Plan amounts, keys, winners
    cdef Windows down, across
    cdef AddRow add_row, fill_tiled
    cdef idx capacity   # pooled elements that are fetched at a time
    cdef idx slot       # the bytes of each of the five buffers

    def __init__(self, Plan amounts, Plan keys, Plan winners, down, across, idx size):
        self.amounts, self.keys, self.winners = amounts, keys, winners
        self.down, self.across = c_windows(down), c_windows(across)
        self.capacity = sizes.band() + across.overlap
        self.slot = scratch_bytes(self.capacity, amounts.itemsize)
        plans = [amounts] if keys is None else [amounts, keys, winners]
        self.setup(
            amounts.dtype, size,
            down.overlap * across.overlap + sum([plan.cost for plan in plans]),
            5 * self.slot + max([plan.scratch for plan in plans]),
        )
        self.cut(across.extent, down.extent, sizes.band())
        specialised(install_loop, self.dtype)(0, self)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx top = block.row % self.height, rows
        cdef idx row = first_covering(&self.down, top)
        cdef idx end = end_covering(&self.down, top + block.rows - 1)
        cdef WindowRow h
        h.across, h.column, h.columns = &self.across, block.column, block.columns
        h.first = first_covering(&self.across, block.column)
        h.end = end_covering(&self.across, block.column + block.columns - 1)
        h.out, h.keys, h.spare = out, NULL, scratch + 3 * self.slot
        memset(out, 0, block.rows * block.columns * self.itemsize)
        if row >= end or h.first >= h.end:
            return
        if self.keys is not None:
            h.keys = self.keys.read(
                block.row * self.width + block.column, block.rows * block.columns,
                scratch, scratch + 5 * self.slot,
            )
        while row < end and not self.cancellation.requested:
            rows = min(end - row, self.capacity // (h.end - h.first))
            self.add_window_rows(block, h, row, rows, scratch)
            row += rows

    cdef void add_window_rows(
        self, Block block, WindowRow whole, idx row, idx rows, char* scratch
    ) noexcept nogil:
        cdef WindowRow h = whole
        cdef idx i, skipped, top = block.row % self.height, size = self.itemsize
        cdef idx pooled_row = block.row // self.height * self.down.number + row
        cdef idx start = pooled_row * self.across.number + h.first
        cdef idx amounts_pitch = self.across.number, winners_pitch = self.across.number
        h.amounts = self.amounts.read_rows(
            start, rows, h.end - h.first, &amounts_pitch,
            scratch + self.slot, scratch + 5 * self.slot,
        )
        if h.keys != NULL:
            h.winners = self.winners.read_rows(
                start, rows, h.end - h.first, &winners_pitch,
                scratch + 2 * self.slot, scratch + 5 * self.slot,
            )
        for i in range(row, row + rows):
            skipped = max(start_of(&self.down, i) - top, 0)
            h.rows = min(end_of(&self.down, i) - top, block.rows) - skipped
            h.out = whole.out + skipped * h.columns * size
            if whole.keys != NULL:
                h.keys = whole.keys + skipped * h.columns * size
            self.add_row(&h, NULL)
            h.amounts += amounts_pitch * size
            if whole.keys != NULL:
                h.winners += winners_pitch * size


cdef class TiledSpread(Spread):
    """For windows that neither overlap nor leave gaps, over rows that fit a block."""

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        if block.columns < self.width:
            Spread.fill(self, block, out, scratch)
            return
        cdef WindowRow h
        cdef char* rest = scratch + 5 * self.slot
        cdef idx height = self.down.size
        h.across, h.columns, h.rows = &self.across, self.width, block.rows
        h.window_height, h.phase = height, block.row % height
        h.first = block.row // height * self.across.number
        h.end = ceil_div(block.row + block.rows, height) * self.across.number
        h.out, h.keys, h.spare = out, NULL, scratch + 3 * self.slot
        h.amounts = self.amounts.read(
            h.first, h.end - h.first, scratch + self.slot, rest
        )
        if self.keys is not None:
            h.keys = self.keys.read(
                block.row * self.width, block.rows * self.width, scratch, rest
            )
            h.winners = self.winners.read(
                h.first, h.end - h.first, scratch + 2 * self.slot, rest
            )
        self.fill_tiled(&h, NULL)


def install_loop(number _, Spread plan):
    plan.fill_tiled = <AddRow><void*>fill_tiled[number]
    plan.add_row = <AddRow><void*>add_row[number]


def layers(along):
    """Count the windows that cover a typical element along an axis."""
    return min(along.size // along.stride, along.extent)


def spread(Plan amounts, down, across, size, keys=None, winners=None):
    """Give each of `size` elements the sum of `amounts` over the windows covering it.

    With `keys`, a window counts only where its winner equals the element's key.
    The result may be in a wider dtype.
    """
    dtype = sum_dtype(amounts.dtype, down.overlap * across.overlap)
    if amounts.size == 0:
        return constant(0, dtype, size)
    if keys is not None:
        keys, winners = cast(keys, dtype), cast(winners, dtype)
    elif layers(down) * layers(across) > 2 * (layers(down) + layers(across)):
        # Along the rows, and then down the columns, is 2k steps and not k * k.
        wide = size // down.extent * down.number
        rows = spread(amounts, Axis.single(down.number), across, wide)
        return spread(rows, down, Axis.single(across.extent), size)
    if down.tile_exactly and across.tile_exactly:
        down = down.repeated(size // (down.extent * across.extent))  # one tall plane
        return TiledSpread(cast(amounts, dtype), keys, winners, down, across, size)
    return Spread(cast(amounts, dtype), keys, winners, down, across, size)
