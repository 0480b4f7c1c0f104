"""Staging an image for a convolution's products, with no matrix of patches.

For one term `(c, ky, kx)` of a filter, a band of the output's rows reads a band of the
image. A task *stages* such bands, for a chunk of the terms at a time: it copies them
into the cache, with their padding and without what a stride skips. Terms that differ
only in `ky` read the same band from another row on, so they share one copy.

Signals and images are volumes with axes of extent 1.
"""
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport Axis, LoopNest
from shadowref.backends.cpu.loops.tiles cimport multiply_for, whole_vectors
from shadowref.backends.cpu.plans.plan cimport floor_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.remap import Remap, view_of
from shadowref.backends.cpu.plans.view import table
from shadowref.core import Windows
from shadowref.core.indices import row_major_strides

cdef enum:
    STAGED_CHANNELS = 8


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


cdef class Bands(Producer):
    def __init__(self, Plan src, windows, shape, groups, preferred_terms):
        """`shape` is (images, source channels, output channels)."""
        images, channels, filters = shape
        self.multiply, self.itemsize = multiply_for(src.dtype), src.itemsize
        self.groups, self.channels = groups, channels // groups
        self.filters, self.taps = filters // groups, prod([w.size for w in windows])
        windows = (Windows.single(1),) * (3 - len(windows)) + windows
        self.look_at(src, (images, channels), windows)
        self.cut_into_bands(images)
        self.lay_out_bands(preferred_terms)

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

    def cut_into_bands(self, idx images):
        cdef idx outputs = TILES_PER_TASK * sizes.tile_columns()
        if self.filters < FEW_FILTERS:
            outputs *= FEW_FILTERS
        self.task_columns = even_share(self.x.number, outputs)
        self.task_rows = even_share(self.y.number, outputs // self.x.number)
        self.image_bands = self.z.number * ceil_div(self.y.number, self.task_rows)
        self.image_bands *= ceil_div(self.x.number, self.task_columns)
        self.bands = images * self.image_bands

    def lay_out_bands(self, idx preferred_terms):
        """A chunk is some whole channels, or else some taps of one."""
        cdef idx terms = sizes.chunk_terms()
        self.chunk_taps = min(self.taps, terms)
        self.chunk_channels = preferred_terms // self.taps
        if self.taps <= terms:  # a copy of one small band would be all overhead
            area = self.taps * whole_vectors(self.task_rows * self.task_columns)
            together = min(STAGED_CHANNELS, sizes.tile() // area)
            self.chunk_channels = max(self.chunk_channels, together)
        self.chunk_channels = max(min(self.chunk_channels, self.channels), 1)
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

    cdef Part band_at(self, idx band, idx group) noexcept nogil:
        cdef Part part
        cdef idx count = ceil_div(self.x.number, self.task_columns)
        part.left, band = band % count * self.task_columns, band // count
        count = ceil_div(self.y.number, self.task_rows)
        part.top, band = band % count * self.task_rows, band // count
        part.z, part.image = band % self.z.number, band // self.z.number
        part.rows = min(self.task_rows, self.y.number - part.top)
        part.columns = min(self.task_columns, self.x.number - part.left)
        part.group, part.filter = group, group * self.filters
        part.filters = self.filters
        return part

    cdef void stage_chunk(
        self, const Part* part, idx channel, idx first_tap, char* out, char* scratch
    ) noexcept nogil:
        cdef idx tap, channels = min(self.chunk_channels, self.channels - channel)
        for tap in range(first_tap, min(first_tap + self.chunk_taps, self.taps)):
            if not self.halo or tap // self.x.size % self.y.size == 0:
                self.stage(part, channel, channels, tap, out, scratch)
                out += self.chunk_channels * self.band * self.itemsize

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
