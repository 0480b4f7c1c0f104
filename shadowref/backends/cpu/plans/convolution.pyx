"""Convolution as a matrix product, with no matrix of patches.

The plain loop, for one image and one group of channels, is:

    for f, y, x in every index of out:
        out[f, y, x] = bias[f]
        for c, ky, kx in every index of a filter:
            out[f, y, x] += weight[f, c, ky, kx] * padded[c, y + ky, x + kx]

For one term `(c, ky, kx)`, a band of the output's rows reads a band of the image. A
task *stages* such bands, for a chunk of the terms at a time: it copies them into the
cache, with their padding and without what a stride skips. Each is then one row of a
product's second factor, and the filters, as they lie, are the first. Terms that differ
only in `ky` read the same band from another row on, so they share one copy.

Signals and images are volumes with axes of extent 1.
"""
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport Axis, LoopNest, fill_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport (
    Multiply, Product, multiply_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div, floor_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf, View
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.remap import Remap, view_of
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import constant, table
from shadowref.core import Windows
from shadowref.core.dtypes import accumulator, is_float
from shadowref.core.indices import row_major_strides

cdef enum:
    TILES_PER_TASK = 4      # of `sizes.tile_columns` outputs for each filter
    FEW_FILTERS = 4         # with fewer, as in depthwise, a task has room for more
    ENOUGH_TASKS = 16       # to keep threads busy to the end
    LEAST_FILTERS = 32      # which repay the staging
    TERMS_PER_ADDITION = 8  # the products that take as long as one addition of a map


# core.windows.Windows, and the source's stride along that axis.
cdef struct Line:
    idx extent, size, stride, before, number, dilation, step


# What one task computes.
cdef struct Part:
    idx image, group, filter, filters, z, top, rows, left, columns


# Of some windows, those whose tap meets data, and where the first of them finds it.
cdef struct Inside:
    idx first, count, offset


cdef inline Inside inside(
    const Line* line, idx first, idx count, idx tap
) noexcept nogil:
    cdef idx start = first * line.stride + tap * line.dilation - line.before
    cdef idx skipped = max(ceil_div(-start, line.stride), 0)
    cdef idx end = min(floor_div(line.extent - 1 - start, line.stride) + 1, count)
    if end <= skipped:
        return Inside(0, 0, 0)
    return Inside(skipped, end - skipped, (start + skipped * line.stride) * line.step)


cdef idx even_share(idx total, idx most) noexcept:
    """Cut 56 into four times 14, and not into 16, 16, 16 and 8."""
    return ceil_div(total, ceil_div(total, max(most, 1)))


cdef class Convolution(Producer):
    cdef View src
    cdef Plan weight, bias, offsets
    cdef Multiply multiply
    cdef Line z, y, x
    cdef idx groups, channels, filters, taps    # channels and filters in one group
    cdef idx chunk_channels, chunk_taps
    cdef idx task_filters, task_rows, task_columns
    cdef idx halo           # the rows that a shared band has extra, or 0
    cdef idx band, pitch    # elements in a staged band, and for one filter's sums
    cdef idx image_step, channel_step, sums_bytes, staged_bytes
    cdef bint has_bias

    def __init__(self, src, weight, bias, windows, shape, groups):
        """`shape` is (images, source channels, output channels)."""
        images, channels, filters = shape
        dtype = weight.dtype
        working = accumulator(dtype) if is_float(dtype) else np.dtype(np.uint64)
        windows = (Windows(1, 1, 1, 0, 1),) * (3 - len(windows)) + windows
        area = prod([along.number for along in windows])
        self.produce(working, images * filters * area, dtype)
        self.multiply, self.has_bias = multiply_for(working), bias is not None
        self.groups, self.channels = groups, channels // groups
        self.filters, self.taps = filters // groups, prod([w.size for w in windows])
        self.weight = stored(cast(weight, working), "the filters")
        self.bias = constant(0, working, 1)
        if self.has_bias:
            self.bias = stored(cast(bias, working), "the bias")
        self.look_at(cast(src, working), (images, channels), windows)
        self.divide(images)
        self.lay_out_bands()

    def look_at(self, Plan src, leading, windows):
        shape = (*leading, *[along.extent for along in windows])
        if not src.size or (isinstance(src, Leaf) and (<Leaf>src).swapped):
            self.src = Remap(src, shape, row_major_strides(shape), 0)
        else:
            self.src = view_of(src, shape)
        self.image_step, self.channel_step, *steps = self.src.strides
        self.z, self.y, self.x = [
            along._asdict() | {"step": step} for along, step in zip(windows, steps)
        ]

    def divide(self, idx images):
        """Choose a task's share. No sum's order depends on that."""
        cdef idx outputs = TILES_PER_TASK * sizes.tile_columns()
        if self.filters < FEW_FILTERS:
            outputs *= FEW_FILTERS
        self.task_columns = even_share(self.x.number, outputs)
        self.task_rows = even_share(self.y.number, outputs // self.x.number)
        cdef idx parts = images * self.groups * self.z.number
        parts *= ceil_div(self.y.number, self.task_rows)
        parts *= ceil_div(self.x.number, self.task_columns)
        self.task_filters = min(sizes.tile_rows(), self.filters)
        while self.task_filters >= 2 * LEAST_FILTERS and (
            parts * ceil_div(self.filters, self.task_filters) < ENOUGH_TASKS
        ):
            self.task_filters //= 2
        self.tasks = parts * ceil_div(self.filters, self.task_filters)
        self.pitch = whole_vectors(self.task_rows * self.task_columns)
        self.sums_bytes = scratch_bytes(self.task_filters * self.pitch, self.itemsize)
        self.work = 1 + <double>self.channels * self.taps / TERMS_PER_ADDITION
        self.work *= self.task_filters * self.pitch

    def lay_out_bands(self):
        """A chunk is some whole channels, or else some taps of one."""
        cdef idx terms = sizes.chunk_terms()
        self.chunk_taps = min(self.taps, terms)
        self.chunk_channels = max(min(terms // self.taps, self.channels), 1)
        channel, tap = np.indices((self.chunk_channels, self.chunk_taps))
        copy, shift = tap, 0
        bands_overlap = self.y.stride == 1 and self.y.dilation <= self.task_rows
        if bands_overlap and self.taps <= terms:
            self.halo = (self.y.size - 1) * self.y.dilation
            kz, ky, kx = np.unravel_index(tap, (self.z.size, self.y.size, self.x.size))
            copy = kz * self.x.size + kx
            shift = ky * self.y.dilation * self.task_columns
        self.band = whole_vectors((self.task_rows + self.halo) * self.task_columns)
        offsets = (copy * self.chunk_channels + channel) * self.band + shift
        self.offsets = table(offsets.astype(np.intp).ravel())
        self.staged_bytes = scratch_bytes(offsets.max() + self.band, self.itemsize)
        self.scratch = self.sums_bytes + self.staged_bytes + self.src.scratch

    cdef Part part_of(self, idx task) noexcept nogil:
        cdef Part part
        cdef idx count = ceil_div(self.filters, self.task_filters)
        part.filter, task = task % count * self.task_filters, task // count
        count = ceil_div(self.x.number, self.task_columns)
        part.left, task = task % count * self.task_columns, task // count
        count = ceil_div(self.y.number, self.task_rows)
        part.top, task = task % count * self.task_rows, task // count
        part.z, task = task % self.z.number, task // self.z.number
        part.group, part.image = task % self.groups, task // self.groups
        part.filters = min(self.task_filters, self.filters - part.filter)
        part.rows = min(self.task_rows, self.y.number - part.top)
        part.columns = min(self.task_columns, self.x.number - part.left)
        part.filter += part.group * self.filters
        return part

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef Part part = self.part_of(task)
        cdef idx f, start, size = self.itemsize, channel = 0, tap = 0
        cdef char* rest = scratch + self.sums_bytes + self.staged_bytes
        for f in range(part.filters):
            fill_rows(
                scratch + f * self.pitch * size, 0,
                self.bias.first() + (part.filter + f) * size * self.has_bias,
                1, self.pitch, size,
            )
        while channel < self.channels and not self.cancellation.requested:
            self.add_chunk(&part, channel, tap, scratch)
            tap += self.chunk_taps
            if tap >= self.taps:
                channel, tap = channel + self.chunk_channels, 0
        for f in range(part.filters):
            start = part.image * self.groups * self.filters + part.filter + f
            start = (start * self.z.number + part.z) * self.y.number + part.top
            self.emit(
                start * self.x.number + part.left, part.rows * part.columns,
                scratch + f * self.pitch * size, rest,
            )

    cdef void add_chunk(
        self, const Part* part, idx channel, idx first_tap, char* scratch
    ) noexcept nogil:
        cdef idx channels = min(self.chunk_channels, self.channels - channel)
        cdef idx tap, taps = min(self.chunk_taps, self.taps - first_tap)
        cdef idx terms = self.channels * self.taps
        cdef char* staged = scratch + self.sums_bytes
        cdef char* rest = staged + self.staged_bytes
        cdef char* out = staged
        for tap in range(first_tap, first_tap + taps):
            if not self.halo or tap // self.x.size % self.y.size == 0:
                self.stage(part, channel, channels, tap, out, rest)
                out += self.chunk_channels * self.band * self.itemsize
        cdef idx first = part.filter * terms + channel * self.taps + first_tap
        cdef Product product = Product(
            part.filters, channels * taps, part.rows * part.columns,
            self.weight.first() + first * self.itemsize, terms, 1,
            staged, <intptr_t*>self.offsets.first(), scratch, self.pitch,
        )
        self.multiply(&product)

    cdef void stage(
        self, const Part* part, idx channel, idx channels, idx tap,
        char* out, char* scratch,
    ) noexcept nogil:
        """Copy the band that one tap reads, of each of some channels."""
        cdef idx rows = part.rows + self.halo, size = self.itemsize
        cdef Inside x = inside(&self.x, part.left, part.columns, tap % self.x.size)
        tap //= self.x.size
        cdef Inside y = inside(&self.y, part.top, rows, tap % self.y.size)
        cdef Inside z = inside(&self.z, part.z, 1, tap // self.y.size)
        cdef idx found = z.count * y.count * x.count
        if found < self.band:  # padding, or the rest of a vector
            memset(out, 0, channels * self.band * size)
        if not found:
            return
        cdef LoopNest box
        box.rank = 3
        box.axes[0] = Axis(channels, self.band * size, self.channel_step)
        box.axes[1] = Axis(
            y.count, self.task_columns * size, self.y.stride * self.y.step
        )
        box.axes[2] = Axis(x.count, size, self.x.stride * self.x.step)
        cdef idx offset = self.src.offset + part.image * self.image_step
        offset += (part.group * self.channels + channel) * self.channel_step
        self.src.copy(
            &box, offset + z.offset + y.offset + x.offset,
            out + (y.first * self.task_columns + x.first) * size, scratch,
        )
