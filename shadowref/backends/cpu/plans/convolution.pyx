"""Convolution as a matrix product, with no matrix of patches.

The plain loop, for one image and one group of channels, is:

    for f, y, x in every index of out:
        out[f, y, x] = bias[f]
        for c, ky, kx in every index of a filter:
            out[f, y, x] += weight[f, c, ky, kx] * padded[c, y + ky, x + kx]

A task stages bands of the image, one for each term `(c, ky, kx)`: see bands.pyx. Each
is then one row of a product's second factor. The filters, as they lie, are the first.
"""
from libc.stdint cimport intptr_t

from shadowref.backends.cpu.loops.copies cimport fill_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Product, whole_vectors
)
from shadowref.backends.cpu.plans.bands cimport (
    ENOUGH_TASKS, Bands, Part
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.tiles import product_dtype
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import constant

cdef enum:
    LEAST_FILTERS = 32      # which repay the staging


cdef class Convolution(Bands):
    cdef Plan weight, bias
    cdef idx task_filters, sums_bytes, run_length
    cdef idx pitch          # elements for one filter's sums
    cdef bint has_bias

    def __init__(self, src, weight, bias, windows, shape, groups):
        """`shape` is (images, source channels, output channels)."""
        images, _, filters = shape
        dtype = weight.dtype
        working = product_dtype(dtype)
        area = prod([along.number for along in windows])
        self.produce(working, images * filters * area, dtype)
        self.weight = stored(cast(weight, working), "the filters")
        self.bias, self.has_bias = constant(0, working, 1), bias is not None
        if self.has_bias:
            self.bias = stored(cast(bias, working), "the bias")
        src = cast(src, working)
        Bands.__init__(self, src, windows, shape, groups, sizes.cached_terms())
        self.run_length = sizes.chunk_terms()
        self.divide()

    def divide(self):
        """Choose a task's share. No sum's order depends on that."""
        cdef idx parts = self.bands * self.groups
        self.task_filters = min(sizes.tile_rows(), self.filters)
        while self.task_filters >= 2 * LEAST_FILTERS and (
            parts * ceil_div(self.filters, self.task_filters) < ENOUGH_TASKS
        ):
            self.task_filters //= 2
        self.tasks = parts * ceil_div(self.filters, self.task_filters)
        self.pitch = whole_vectors(self.task_rows * self.task_columns)
        self.sums_bytes = scratch_bytes(self.task_filters * self.pitch, self.itemsize)
        self.scratch = self.sums_bytes + self.staged_bytes + self.src.scratch
        self.work = 1 + <double>self.channels * self.taps / TERMS_PER_ADDITION
        self.work *= self.task_filters * self.pitch

    cdef Part part_of(self, idx task) noexcept nogil:
        """Tasks go through an image's bands before its groups, as memory does."""
        cdef idx count = ceil_div(self.filters, self.task_filters)
        cdef idx first = task % count * self.task_filters, each = self.image_bands
        cdef idx plane = task // count // each, band = task // count % each
        cdef Part part = self.band_at(
            plane // self.groups * each + band, plane % self.groups
        )
        part.filter += first
        part.filters = min(self.task_filters, self.filters - first)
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
        cdef idx taps = min(self.chunk_taps, self.taps - first_tap)
        cdef idx terms = self.channels * self.taps
        cdef char* staged = scratch + self.sums_bytes
        self.stage_chunk(part, channel, first_tap, staged, staged + self.staged_bytes)
        cdef idx first = part.filter * terms + channel * self.taps + first_tap
        cdef Product product = Product(
            part.filters, 0, part.rows * part.columns,
            self.weight.first() + first * self.itemsize, terms, 1,
            staged, <intptr_t*>self.offsets.first(), scratch, self.pitch,
        )
        cdef idx left = channels * taps
        while left:  # a long run of additions would let errors pile up
            product.terms = min(left, self.run_length)
            self.multiply(&product)
            product.a += product.terms * self.itemsize
            product.b_offsets += product.terms
            left -= product.terms
