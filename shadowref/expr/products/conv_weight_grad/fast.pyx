"""The bands that a convolution stages, times the gradient at their outputs.

The plain loop, for one group of channels, is:

    for f, c, ky, kx in every index of the filters:
        for n, y, x in every index of one filter's output:
            out[f, c, ky, kx] += padded[n, c, y + ky, x + kx] * grad[n, f, y, x]

As a product, its rows are the staged bands and its columns the filters. Small filters
make few tiles, so the images are cut into *slices*, whose sums are added at the end.
"""
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport transpose_rows
from shadowref.backends.cpu.loops.lanes cimport PRODUCT, row_sum
from shadowref.backends.cpu.loops.numbers cimport hot, idx, real
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Product, whole_vectors
)
from shadowref.backends.cpu.plans.bands cimport (
    ENOUGH_TASKS, FEW_FILTERS, Bands, Part, even_share
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport lay_out

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast, widened
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.view import constant, table, temporary
from shadowref.core.reducers import SUM

# The parts of a thread's scratch.
cdef enum:
    SUMS, STAGED, GRAD, GRAD_T, OUT, REST


# What one task computes: a chunk of the terms of some filters, over a slice of bands.
cdef struct Share:
    idx slice, group, filter, filters, channel, channels, tap, taps


cdef hot add_dot_products(
    WeightGradient job, real* sums, const real* staged, const real* grad,
    idx grad_pitch, idx count, const Share* share,
) noexcept nogil:
    """The plain loop. With few filters, a tile of the product would be nearly empty."""
    cdef const intptr_t* offsets = <intptr_t*>job.offsets.first()
    cdef const intptr_t* rows = <intptr_t*>job.rows.first()
    cdef real zero = 0
    cdef idx term, f
    for term in range(share.channels * share.taps):
        for f in range(share.filters):
            sums[rows[term] * job.pitch + f] += row_sum(
                PRODUCT, staged + offsets[term], grad + f * grad_pitch, count, zero
            )


cdef class WeightGradient(Bands):
    """It emits (slices, filters, channels, taps)."""

    cdef Plan grad, grad_offsets
    cdef Plan rows          # for each term of a chunk, its row in the sums
    cdef idx task_filters, pitch, run_length, slice_bands
    cdef readonly idx slices
    cdef idx slots[REST + 1]

    def __init__(self, node, Plan src, Plan grad):
        shape = len(node.src), node.src.shape[1], len(node)
        Bands.__init__(self, src, node.windows, shape, node.groups, sizes.chunk_terms())
        self.grad, self.run_length = grad, sizes.tile_rows()
        self.task_filters = even_share(self.filters, sizes.tile_columns())
        self.pitch = whole_vectors(self.task_filters)
        cdef idx tiles = self.groups * ceil_div(self.filters, self.task_filters)
        tiles *= ceil_div(self.channels, self.chunk_channels)
        tiles *= ceil_div(self.taps, self.chunk_taps)
        self.slice_bands = ceil_div(self.bands, max(ENOUGH_TASKS // tiles, 1))
        self.slices = ceil_div(self.bands, self.slice_bands)
        self.tasks = self.slices * tiles
        self.produce(src.dtype, self.slices * node.size, src.dtype)
        self.work = <double>self.chunk_channels * self.chunk_taps / TERMS_PER_ADDITION
        self.work = (self.work + 1) * self.pitch * self.band * self.slice_bands
        self.lay_out_sums()

    def lay_out_sums(self):
        """Bands that lie evenly spaced get neighbouring rows: those of one `ky`."""
        channel, tap = np.indices((self.chunk_channels, self.chunk_taps), np.intp)
        if self.halo:
            order = np.arange(self.taps).reshape(self.y.size, self.z.size, self.x.size)
            tap = order.swapaxes(0, 1).ravel()[tap]
        self.rows = table((tap * self.chunk_channels + channel).astype(np.intp).ravel())
        self.grad_offsets = table(
            np.arange(self.run_length, dtype=np.intp) * self.pitch
        )
        counts = {
            SUMS: tap.size * self.pitch, STAGED: self.staged_bytes // self.itemsize,
            GRAD: self.task_filters * self.band, GRAD_T: self.run_length * self.pitch,
            OUT: tap.size,
        }
        lay_out(self.slots, counts, self.itemsize)
        self.scratch = self.slots[REST] + max(self.src.scratch, self.grad.scratch)

    cdef Share share_of(self, idx task) noexcept nogil:
        cdef Share share
        cdef idx count = ceil_div(self.taps, self.chunk_taps)
        share.tap, task = task % count * self.chunk_taps, task // count
        count = ceil_div(self.channels, self.chunk_channels)
        share.channel, task = task % count * self.chunk_channels, task // count
        count = ceil_div(self.filters, self.task_filters)
        share.filter, task = task % count * self.task_filters, task // count
        share.group, share.slice = task % self.groups, task // self.groups
        share.taps = min(self.chunk_taps, self.taps - share.tap)
        share.channels = min(self.chunk_channels, self.channels - share.channel)
        share.filters = min(self.task_filters, self.filters - share.filter)
        share.filter += share.group * self.filters
        return share

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef Share share = self.share_of(task)
        cdef idx f, band, first = share.slice * self.slice_bands
        # What a short last chunk leaves unused is multiplied too, so it must be tame.
        memset(scratch, 0, self.slots[REST])
        for band in range(first, min(first + self.slice_bands, self.bands)):
            if self.cancellation.requested:
                return
            self.add_band(&share, self.band_at(band, share.group), scratch)
        for f in range(share.filters):
            self.emit_filter(&share, f, scratch)

    cdef void add_band(
        self, const Share* share, Part part, char* scratch
    ) noexcept nogil:
        cdef char* staged = scratch + self.slots[STAGED]
        cdef char* rest = scratch + self.slots[REST]
        cdef idx pitch = self.z.number * self.y.number * self.x.number
        cdef idx count = part.rows * part.columns, done = 0
        cdef idx plane = part.image * self.groups * self.filters + share.filter
        cdef idx start = plane * pitch
        start += (part.z * self.y.number + part.top) * self.x.number + part.left
        self.stage_chunk(&part, share.channel, share.tap, staged, rest)
        cdef const char* grad = self.grad.read_rows(
            start, share.filters, count, &pitch, scratch + self.slots[GRAD], rest
        )
        if self.filters >= FEW_FILTERS:
            while done < count:  # in runs, whose gradients stay in the L1 cache
                self.add_products(
                    share, staged + done * self.itemsize, grad + done * self.itemsize,
                    pitch, min(self.run_length, count - done), scratch,
                )
                done += self.run_length
        elif self.itemsize == 4:
            add_dot_products(
                self, <float*>scratch, <float*>staged, <float*>grad, pitch, count, share
            )
        else:
            add_dot_products(
                self, <double*>scratch, <double*>staged, <double*>grad, pitch, count,
                share,
            )

    cdef void add_products(
        self, const Share* share, const char* staged, const char* grad,
        idx grad_pitch, idx count, char* scratch,
    ) noexcept nogil:
        cdef idx ky, size = self.itemsize, shifts = self.y.size if self.halo else 1
        cdef idx rows = self.chunk_channels * share.taps // shifts
        cdef char* by_output = scratch + self.slots[GRAD_T]
        cdef Product product
        transpose_rows(
            by_output, self.pitch, grad, grad_pitch, share.filters, count, size
        )
        for ky in range(shifts):
            product = Product(
                rows, count, share.filters,
                staged + ky * self.y.dilation * self.task_columns * size, self.band, 1,
                by_output, <intptr_t*>self.grad_offsets.first(),
                scratch + ky * rows * self.pitch * size, self.pitch,
            )
            self.multiply(&product)

    cdef void emit_filter(
        self, const Share* share, idx f, char* scratch
    ) noexcept nogil:
        cdef const intptr_t* rows = <intptr_t*>self.rows.first()
        cdef char* out = scratch + self.slots[OUT]
        cdef idx term, terms = share.channels * share.taps
        for term in range(terms):
            if self.itemsize == 4:
                (<float*>out)[term] = (<float*>scratch)[rows[term] * self.pitch + f]
            else:
                (<double*>out)[term] = (<double*>scratch)[rows[term] * self.pitch + f]
        cdef idx start = share.slice * self.groups * self.filters + share.filter + f
        start = (start * self.channels + share.channel) * self.taps + share.tap
        self.emit(start, terms, out, scratch + self.slots[REST])


def gradient(node, src, grad):
    if not grad.size:
        return constant(0, node.dtype, node.size)
    job = WeightGradient(node, widened(src), widened(grad))
    sums = temporary(job.result.size, job.result.dtype, "the sums over slices")
    job.finish(job.result, sums)
    return cast(reduce_axis(sums, SUM, 1, job.slices, node.size), node.dtype)


def launch(node, out, src, grad):
    out.save(gradient(node, src, grad))
