"""Convolution of channels-last images, by packed filters.

Here a pixel's channels lie side by side, so one row of its window is one run of memory.
The window is then a row of a matrix product, with nothing copied but the padding. The
*filters* lie in the vectors' lanes, so a 7x7 image fills them as well as a large one.

A task takes some rows of the output, which may run on through several images, and some
panels of filters: see product.pyx. A signal is an image whose rows have one pixel.
"""
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Kernels, PanelProduct, kernels_for
)
from shadowref.backends.cpu.plans.last_steps cimport LastSteps
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport get_threads

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.blocking import Side, even_share, task_shape
from shadowref.backends.cpu.plans.last_steps import last_steps
from shadowref.backends.cpu.plans.maps import widened
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import table
from shadowref.backends.cpu.plans.words import words_along
from shadowref.core import Windows
from shadowref.core.dtypes import accumulator

cdef enum:
    SLACK = 16          # elements past a pixel's last channel that a vector may read
    WEIGHT_COST = 1     # additions that fetching one weight takes as long as

# The parts of a thread's scratch.
cdef enum:
    SUMS, STARTS, FETCHED, PADDED, REST


# The windows along one axis, and the positions that they span, padding included.
cdef struct Axis:
    idx extent, size, stride, before, number, dilation, span


def as_multiplied(Plan plan, per_word):
    return words_along(plan, 1, 1, plan.size) if per_word > 1 else widened(plan)


cdef class ChannelsLastConvolution(Producer):
    cdef Plan src, weight, bias, runs
    cdef LastSteps last     # if the kernel does the whole epilogue
    cdef const Kernels* kernels
    cdef Axis y, x
    cdef idx channels, filters, width, terms, run_terms, run_count, chunk_runs
    cdef idx rows, task_rows, task_filters
    cdef idx pitch          # elements in a row of the image that the windows read
    cdef bint is_depthwise, is_in_place
    cdef idx slots[REST + 1]

    def __init__(self, node, src, weight, bias):
        _, self.terms, self.width, per_word = node.weight.shape
        self.channels, self.filters = node.src.shape[-1] // per_word, node.shape[-1]
        working = accumulator(src.dtype)
        self.kernels = kernels_for(src.dtype if per_word > 1 else working)
        self.produce(working, node.size, node.dtype)
        self.src = as_multiplied(src, per_word)
        self.weight = stored(as_multiplied(weight, per_word), "packed filters")
        self.bias = None if bias is None else stored(widened(bias), "the bias")
        self.y, self.x = [
            along._asdict() | {"span": along.span}
            for along in (*node.windows, Windows.single(1))[:2]
        ]
        self.rows, self.is_depthwise = node.shape[0] * self.y.number, node.groups > 1
        is_padded = any([along.before or along.after > 0 for along in node.windows])
        self.is_in_place = self.src.is_dense and not (is_padded or self.is_depthwise)
        self.pitch = (self.x.number - 1) * self.x.stride + self.x.span
        self.pitch = (self.x.extent if self.is_in_place else self.pitch) * self.channels
        self.find_runs()

    def find_runs(self):
        """List where a window's runs of adjacent terms start, and group them."""
        most = sizes.panel_terms() * 4 // self.itemsize
        down = np.arange(self.y.size) * self.y.dilation * self.pitch
        across = np.arange(self.x.size) * self.x.dilation * self.channels
        self.run_terms = 1 if self.is_depthwise else self.channels
        row_terms = self.terms // self.y.size
        if not self.is_depthwise and self.x.dilation == 1 and row_terms <= most:
            across, self.run_terms = across[:1], row_terms
        starts = np.add.outer(down, across).astype(np.intp).ravel()
        self.runs, self.run_count = table(starts), starts.size
        self.chunk_runs = even_share(starts.size, most // self.run_terms)

    def finish(self, Plan epilogue, Leaf out):
        self.last = last_steps(epilogue, self.latest, out, self.filters)
        if self.last is not None:
            epilogue = self.latest
        pixels = self.x.number
        cost = (1 + <double>self.terms / TERMS_PER_ADDITION) * pixels
        # Many weights come from memory, and need many pixels to repay that. With few,
        # a small block keeps the sums in the nearest caches for the maps that follow.
        is_heavy = self.terms * self.filters > sizes.panel() // 4
        area = sizes.panel() // 2 if is_heavy else sizes.tile() // 2
        filters = self.filters
        if is_heavy:
            filters = min(filters, max(sizes.task_columns() // 2, self.width))
        rows = min(area // (filters * pixels), sizes.panel() // self.staged_per_row())
        staging = 0 if self.is_in_place else self.src.cost * self.staged_per_row()
        self.task_rows, self.task_filters = task_shape(
            Side(self.rows, rows, 1, WEIGHT_COST * self.terms),
            Side(self.filters, filters + -filters % self.width, self.width, staging),
            1, cost + epilogue.cost * pixels, get_threads(),
        )
        self.tasks = ceil_div(self.rows, self.task_rows)
        self.tasks *= ceil_div(self.filters, self.task_filters)
        self.work = cost * self.task_rows * self.task_filters
        self.lay_out_scratch()
        Producer.finish(self, epilogue, out)

    def staged_per_row(self):
        """Count the elements of the source that one more row of output takes."""
        rows = self.y.stride + self.y.span // self.y.number
        return rows * max(self.pitch, self.x.extent * self.channels)

    def lay_out_scratch(self):
        pixels = self.task_rows * self.x.number
        images = (self.task_rows + self.y.number - 2) // self.y.number + 1
        rows = self.task_rows * self.y.stride + images * self.y.span
        rows *= not self.is_in_place
        counts = {
            SUMS: pixels * self.task_filters,
            STARTS: pixels * sizeof(intptr_t) // self.itemsize,
            FETCHED: rows * self.x.extent * self.channels * (not self.src.is_dense),
            PADDED: rows * self.pitch + SLACK,
        }
        lay_out(self.slots, counts, self.itemsize)
        self.scratch = self.slots[REST] + self.src.scratch

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx across = ceil_div(self.filters, self.task_filters), done = 0
        cdef idx row = task // across * self.task_rows
        cdef idx first = task % across * self.task_filters
        cdef idx filters = min(self.task_filters, self.filters - first)
        cdef idx rows = min(self.task_rows, self.rows - row), size = self.itemsize
        cdef idx corner = row * self.x.number * self.filters + first
        cdef char* sums = scratch
        cdef idx pitch = filters
        if self.destination(corner, NULL) != NULL:
            sums, pitch = self.destination(corner, NULL), self.filters
        cdef const char* image = self.find_windows(row, rows, scratch)
        cdef PanelProduct p
        p.rows = rows * self.x.number
        p.a_rows = <intptr_t*>(scratch + self.slots[STARTS])
        p.run_terms, p.b_term_step = self.run_terms, self.width
        p.a_has_tiny = self.kernels.has_tiny and self.has_tiny(image, p.a_rows, p.rows)
        while done < filters and not self.cancellation.requested:
            p.a = image + (first + done) * size * self.is_depthwise
            p.columns, p.c = min(self.width, filters - done), sums + done * size
            p.c_row_step = pitch
            self.multiply_panel(&p, row * self.x.number, first + done, scratch)
            done += self.width
        if sums == scratch:
            self.emit_rows(
                corner, self.filters, p.rows, filters, sums, scratch + self.slots[REST]
            )

    cdef bint has_tiny(
        self, const char* image, const intptr_t* starts, idx pixels
    ) noexcept nogil:
        """Look at all the words from the first window to the end of the last."""
        cdef idx count = starts[pixels - 1] - starts[0] + self.run_terms
        count += (<intptr_t*>self.runs.first())[self.run_count - 1]
        return self.kernels.has_tiny(image + starts[0] * self.itemsize, 0, 1, count)

    cdef void multiply_panel(
        self, PanelProduct* p, idx pixel, idx first, char* scratch
    ) noexcept nogil:
        """Take the filters from `first` on through their terms, a chunk at a time."""
        cdef idx run = 0, size = self.itemsize, pitch = p.c_row_step
        cdef char* result = p.c
        p.b = self.weight.first() + first * self.terms * size
        p.start = NULL if self.bias is None else self.bias.first() + first * size
        p.start_row_step, p.step_count, p.low = 0, 0, NULL
        if self.last is not None:  # the result may be what one of its steps reads
            p.c, p.c_row_step = scratch, p.columns
        while run < self.run_count:
            p.runs = min(self.chunk_runs, self.run_count - run)
            p.a_runs = <intptr_t*>self.runs.first() + run
            p.ahead_bytes = p.runs * self.run_terms * self.width * size
            p.ahead = p.b + p.ahead_bytes
            if self.last is not None and run + p.runs == self.run_count:
                self.last.ask(p, pixel, first)
                p.c, p.c_row_step = result, pitch
            if self.is_depthwise:
                self.kernels.by_column(p)
            else:
                self.kernels.panel(p)
            p.b, p.start, p.start_row_step = p.ahead, p.c, p.c_row_step
            run += p.runs

    cdef const char* find_windows(
        self, idx row, idx rows, char* scratch
    ) noexcept nogil:
        """Return the image that some rows read, and note where each window starts."""
        cdef intptr_t* starts = <intptr_t*>(scratch + self.slots[STARTS])
        cdef char* padded = scratch + self.slots[PADDED]
        cdef idx i, j, image, y, count, top, staged = 0
        while rows:
            image, y = row // self.y.number, row % self.y.number
            count = min(rows, self.y.number - y)
            top = image * self.y.extent + y * self.y.stride
            if not self.is_in_place:
                top = staged
                staged += self.stage(
                    padded + top * self.pitch * self.itemsize, image, y, count, scratch
                )
            for i in range(count):
                for j in range(self.x.number):
                    starts[j] = (
                        (top + i * self.y.stride) * self.pitch
                        + j * self.x.stride * self.channels
                    )
                starts += self.x.number
            row, rows = row + count, rows - count
        return self.src.first() if self.is_in_place else padded

    cdef idx stage(
        self, char* out, idx image, idx y, idx count, char* scratch
    ) noexcept nogil:
        """Copy the padded rows that `count` rows of output read, and count them."""
        cdef idx top = y * self.y.stride - self.y.before, size = self.itemsize
        cdef idx rows = (count - 1) * self.y.stride + self.y.span
        cdef idx first = max(top, 0), found = min(top + rows, self.y.extent) - first
        cdef idx width = self.x.extent * self.channels, pitch = self.pitch
        cdef idx left = self.x.before * self.channels
        cdef idx columns = min(width, pitch - left)
        cdef idx i, gap, end = 0
        if found <= 0 or columns <= 0:
            found = 0
        else:
            copy_rows(
                out + ((first - top) * pitch + left) * size, pitch,
                self.src.read(
                    (image * self.y.extent + first) * width, found * width,
                    scratch + self.slots[FETCHED], scratch + self.slots[REST],
                ),
                width, found, columns, size,
            )
        for i in range(found):  # the padding is the gaps between what was copied
            gap = (first - top + i) * pitch + left - end
            if gap:
                memset(out + end * size, 0, gap * size)
            end += gap + columns
        memset(out + end * size, 0, (rows * pitch + SLACK - end) * size)
        return rows
