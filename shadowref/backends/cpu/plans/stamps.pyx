"""A transposed convolution as it is defined: each source element stamps the filters.

The plain loop, for one image and one group of channels, is:

    for f, tap, pixel in every filter, tap and pixel of the source:
        amount = sum(weight[c, f, tap] * src[c, pixel] for c in range(channels))
        out[f, the place of that tap of that pixel] += amount

The sums are one matrix product, and a table has the places. Adding at places takes one
element at a time. So this wins only with many channels, where the planes are too small,
or the filters too few, to repay staging bands.
"""
from libc.stdint cimport int32_t, intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport copy_rows, fill_rows
from shadowref.backends.cpu.loops.numbers cimport idx, real
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Multiply, Product, multiply_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.runtime.buffers cimport lay_out

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.blocking import even_share
from shadowref.backends.cpu.plans.maps import widened
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import constant, table

# The parts of a thread's scratch.
cdef enum:
    PLANES, FETCHED, PIXELS, AMOUNTS, REST


cdef inline void add_at(
    real* plane, const int32_t* places, const real* amounts, idx count
) noexcept nogil:
    cdef idx i
    for i in range(count):
        if places[i] >= 0:
            plane[places[i]] += amounts[i]


def places_of(windows):
    """Tabulate where each tap of each pixel falls in a plane. In the padding, at -1."""
    places = np.zeros((1, 1), np.int64)
    for along in windows:
        taps, pixels = np.ogrid[:along.size, :along.number]
        own = taps * along.dilation + pixels * along.stride - along.before
        outer, own = places[:, None, :, None], own[:, None]
        is_inside = (outer >= 0) & (own >= 0) & (own < along.extent)
        places = np.where(is_inside, outer * along.extent + own, -1)
        places = places.reshape(len(outer) * along.size, -1)
    return places.astype(np.int32)


cdef class Stamps(Producer):
    """A task is the whole planes of some filters, for one image."""
    cdef Plan src, weight, bias, places, offsets
    cdef Multiply multiply
    cdef bint has_bias
    cdef idx groups, channels, filters, taps, pixels, area
    cdef idx task_filters, chunk_taps, chunk_channels, pitch
    cdef idx slots[REST + 1]

    def __init__(self, node, src, weight, bias):
        self.src, self.weight = widened(src), stored(widened(weight), "the filters")
        self.bias, self.has_bias = constant(0, self.src.dtype, 1), bias is not None
        if self.has_bias:
            self.bias = stored(widened(bias), "the bias")
        self.produce(self.src.dtype, node.size, node.dtype)
        self.multiply, self.groups = multiply_for(self.src.dtype), node.groups
        self.channels = len(node.weight) // node.groups
        self.filters = node.weight.shape[1]
        self.taps, self.pixels = (places := places_of(node.windows)).shape
        self.places, self.area = table(places), prod([w.extent for w in node.windows])
        self.divide(node.size // (self.area * self.filters))

    def divide(self, idx groups_in_all):
        self.pitch = whole_vectors(self.pixels)
        self.chunk_channels = even_share(self.channels, sizes.chunk_terms())
        self.chunk_taps = max(sizes.band() // self.pitch // 6, 1) * 6  # whole tiles
        self.task_filters = even_share(
            self.filters, min(sizes.tile() // self.area, 1 + sizes.block // self.taps)
        )
        self.offsets = table(np.arange(self.channels, dtype=np.intp) * self.pitch)
        self.tasks = groups_in_all * ceil_div(self.filters, self.task_filters)
        self.work = 2 + <double>self.channels / TERMS_PER_ADDITION
        self.work *= self.task_filters * self.taps * self.pitch
        counts = {
            PLANES: self.task_filters * self.area, FETCHED: self.channels * self.pixels,
            PIXELS: self.channels * self.pitch, AMOUNTS: self.chunk_taps * self.pitch,
        }
        lay_out(self.slots, counts, self.itemsize)
        self.scratch = self.slots[REST] + self.src.scratch

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx across = ceil_div(self.filters, self.task_filters)
        cdef idx group = task // across, first = task % across * self.task_filters
        cdef idx filters = min(self.task_filters, self.filters - first), f, done = 0
        cdef idx own = group % self.groups, size = self.itemsize, count
        cdef idx bias_step = size * self.has_bias
        for f in range(filters):
            fill_rows(
                scratch + f * self.area * size, 0,
                self.bias.first() + (own * self.filters + first + f) * bias_step,
                1, self.area, size,
            )
        self.fetch(group, scratch)
        while done < filters * self.taps and not self.cancellation.requested:
            count = min(self.chunk_taps, filters * self.taps - done)
            self.weigh(own, first * self.taps + done, count, scratch)
            self.stamp(done, count, scratch)
            done += count
        self.emit(
            (group * self.filters + first) * self.area, filters * self.area, scratch,
            scratch + self.slots[REST],
        )

    cdef void fetch(self, idx group, char* scratch) noexcept nogil:
        """Copy one group's channels of one image, each filled up to whole vectors."""
        cdef idx count = self.channels * self.pixels
        cdef char* out = scratch + self.slots[PIXELS]
        cdef const char* found = self.src.read(
            group * count, count, scratch + self.slots[FETCHED],
            scratch + self.slots[REST],
        )
        memset(out, 0, self.channels * self.pitch * self.itemsize)
        copy_rows(
            out, self.pitch, found, self.pixels, self.channels, self.pixels,
            self.itemsize,
        )

    cdef void weigh(self, idx group, idx first, idx taps, char* scratch) noexcept nogil:
        """Sum over the channels. Taps are numbered on through a group's filters."""
        cdef idx step = self.filters * self.taps, channel = 0
        cdef Product p = Product(
            taps, 0, self.pixels, NULL, 1, step, scratch + self.slots[PIXELS], NULL,
            scratch + self.slots[AMOUNTS], self.pitch,
        )
        memset(p.c, 0, taps * self.pitch * self.itemsize)
        while channel < self.channels:
            p.terms = min(self.chunk_channels, self.channels - channel)
            p.a = self.weight.first()
            p.a += ((group * self.channels + channel) * step + first) * self.itemsize
            p.b_offsets = <intptr_t*>self.offsets.first() + channel
            self.multiply(&p)
            channel += p.terms

    cdef void stamp(self, idx first, idx taps, char* scratch) noexcept nogil:
        cdef char* amounts = scratch + self.slots[AMOUNTS]
        cdef const int32_t* places
        cdef char* plane
        cdef idx tap
        for tap in range(first, first + taps):
            plane = scratch + tap // self.taps * self.area * self.itemsize
            places = <int32_t*>self.places.first() + tap % self.taps * self.pixels
            if self.itemsize == 4:
                add_at(<float*>plane, places, <float*>amounts, self.pixels)
            else:
                add_at(<double*>plane, places, <double*>amounts, self.pixels)
            amounts += self.pitch * self.itemsize
