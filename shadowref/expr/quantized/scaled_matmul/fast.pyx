"""A product with weights that are stored as codes. The plain loop is:

    for i, j, k in every row, output and term:
        out[i, j] += lhs[i, k] * (decoded(codes[j, k]) - zero[j, b]) * scale[j, b]

where `b` is `k // block`. The weights are never stored as floats.

Many rows use each weight many times. So `DecodedPanels` decodes a panel into the cache,
for the kernel that all products share. A few rows use each only once, and wait for
memory. So `FewRows` decodes in registers. Both loops are in loops/decoding.h.
"""
from libc.string cimport memset

from shadowref.backends.cpu.loops.codes cimport format_of
from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.loops.tiles cimport (
    Coded, Decoders, Kernels, best_decoders, kernels_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div, prefetch
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport get_threads

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.factor import Factor, as_it_lies
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.product import MatrixProduct
from shadowref.backends.cpu.plans.words import words_along

cdef enum:
    FEW_ROWS = 4
    SCALES_AT_ONCE = 128    # as many as one prefetch takes
    WORD_BYTES = 4
    LANES = 16              # of the widest vector
    TASKS_PER_THREAD = 4

# The parts of a thread's scratch.
cdef enum:
    WORDS, SCALES, ZEROS, FETCHED, ARRANGED, SUMS, REST

FLOAT = np.dtype(np.float32)


cdef hot deal(
    float* out, idx pitch, const float* src, idx words, idx per_word
) noexcept nogil:
    """Transpose rows of 4 or 8. With a literal stride, these are vector loops."""
    cdef idx t, word
    for t in range(per_word):
        if per_word == 8:
            for word in range(words):
                out[t * pitch + word] = src[8 * word + t]
        else:
            for word in range(words):
                out[t * pitch + word] = src[4 * word + t]


cdef class Weights:
    """The plans of the words of codes and of their scales, and what decodes them."""
    cdef Plan words, scales, zeros, stored_scales
    cdef Coded coded
    cdef const Decoders* decoders
    cdef const Kernels* movers      # of 32 bits, whatever they hold
    cdef idx outputs, terms, per_word, row_words, blocks, scratch

    def __init__(self, node, stored, scale, zero):
        self.outputs, count = node.stored.shape
        self.terms, self.blocks = node.lhs.shape[1], node.scale.shape[1]
        self.per_word = WORD_BYTES * self.terms // count
        self.row_words = ceil_div(self.terms, self.per_word)
        self.words = words_along(stored, 1, self.outputs, count)
        self.scales, self.stored_scales = cast(scale, FLOAT), scale
        self.zeros = None if zero is None else cast(zero, FLOAT)
        self.decoders, self.movers = best_decoders(), kernels_for(FLOAT)
        self.coded.format, self.coded.per_word = format_of(node.format), self.per_word
        self.coded.block_words = node.block // self.per_word
        plans = self.words, self.scales, self.zeros
        self.scratch = max([plan.scratch for plan in plans if plan is not None])


cdef class FewRows(Producer):
    """A task is some outputs. Each row in turn meets a `strip` of them at a time."""
    cdef Plan lhs
    cdef Weights w
    cdef idx rows, task_outputs, strip, pitch
    cdef idx slots[REST + 1]

    def __init__(self, Plan lhs, Weights w):
        self.lhs, self.w, self.rows = lhs, w, lhs.size // w.terms
        self.produce(FLOAT, self.rows * w.outputs, FLOAT)
        self.strip = LANES * ceil_div(sizes.band() // 2, LANES * w.row_words)
        cdef idx share = ceil_div(w.outputs, TASKS_PER_THREAD * get_threads())
        self.task_outputs = min(whole_vectors(share), sizes.band())
        self.tasks = ceil_div(w.outputs, self.task_outputs)
        self.work = <double>self.rows * self.task_outputs * w.row_words * 2
        self.pitch = whole_vectors(w.row_words) + LANES  # so rows share no cache set
        scales = self.strip * w.blocks + LANES
        counts = {
            WORDS: self.strip * w.row_words * (not w.words.is_dense),
            SCALES: scales,
            ZEROS: scales,
            FETCHED: w.row_words * w.per_word,
            ARRANGED: self.rows * w.per_word * self.pitch,
            SUMS: self.rows * self.task_outputs,
        }
        lay_out(self.slots, counts, WORD_BYTES)
        self.scratch = self.slots[REST] + max(lhs.scratch, w.scratch)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx first = task * self.task_outputs, done = 0, row
        cdef idx count = min(self.task_outputs, self.w.outputs - first)
        cdef float* sums = <float*>(scratch + self.slots[SUMS])
        cdef Coded strip = self.w.coded
        for row in range(self.rows):
            self.arrange(row, scratch)
        while done < count and not self.cancellation.requested:
            strip.rows = min(self.strip, count - done)
            self.fetch(&strip, first + done, scratch)
            for row in range(self.rows):
                self.w.decoders.dots(
                    &strip, self.arranged(row, scratch), self.pitch,
                    sums + row * count + done,
                )
            done += strip.rows
        self.emit_rows(
            first, self.w.outputs, self.rows, count, <char*>sums,
            scratch + self.slots[REST],
        )

    cdef float* arranged(self, idx row, char* scratch) noexcept nogil:
        cdef float* first = <float*>(scratch + self.slots[ARRANGED])
        return first + row * self.w.per_word * self.pitch

    cdef void arrange(self, idx row, char* scratch) noexcept nogil:
        """Put term `t` of each word in row `t`, since a lane holds a word."""
        cdef idx terms = self.w.terms, per_word = self.w.per_word
        cdef idx words = self.w.row_words
        cdef char* fetched = scratch + self.slots[FETCHED]
        cdef char* out = <char*>self.arranged(row, scratch)
        memset(fetched + terms * WORD_BYTES, 0, (words * per_word - terms) * WORD_BYTES)
        self.lhs.read_into(row * terms, terms, fetched, scratch + self.slots[REST])
        memset(out, 0, per_word * self.pitch * WORD_BYTES)
        deal(<float*>out, self.pitch, <float*>fetched, words, per_word)

    cdef void fetch(self, Coded* strip, idx first, char* scratch) noexcept nogil:
        cdef idx words = self.w.row_words, blocks = self.w.blocks
        cdef char* rest = scratch + self.slots[REST]
        strip.count, strip.pitch, strip.scales_pitch = words, words, blocks
        cdef idx start = first * blocks, count = strip.rows * blocks, n, ahead
        strip.words = self.w.words.read(
            first * words, strip.rows * words, scratch, rest
        )
        strip.scales = scratch + self.slots[SCALES]
        self.w.scales.read_into(start, count, strip.scales, rest)
        for n in range(ceil_div(count, SCALES_AT_ONCE)):  # the next strip's
            ahead = start + count + n * SCALES_AT_ONCE
            prefetch(self.w.stored_scales, ahead, SCALES_AT_ONCE)
        if self.w.zeros is not None:
            strip.zeros = scratch + self.slots[ZEROS]
            self.w.zeros.read_into(start, count, strip.zeros, rest)


cdef class DecodedPanels(Plan):
    """The weights as `(panels, terms, width)`. It gives only whole rows of one panel.

    Words and scales are transposed before they are decoded, while they are still few.
    """
    cdef Weights w
    cdef idx width, chunk
    cdef idx slots[REST + 1]

    def __init__(self, Weights w, idx width):
        self.w, self.width, self.chunk = w, width, sizes.tile_rows()
        counts = dict.fromkeys((WORDS, SCALES, ZEROS, FETCHED), width * self.chunk)
        lay_out(self.slots, counts | {ARRANGED: 0, SUMS: 0}, WORD_BYTES)
        size = ceil_div(w.outputs, width) * w.terms * width
        self.setup(FLOAT, size, 1, self.slots[REST] + w.scratch)

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef idx per_word = self.w.per_word, width = self.width
        cdef idx output = start // width // self.w.terms * width
        cdef idx first = start // width % self.w.terms, end = first + count // width
        cdef idx term = first, stop
        cdef float* out
        while term < end:
            stop = min((term // per_word + self.chunk) * per_word, end)
            out = <float*>buf + (term - first) * width
            self.decode(out, output, term, stop, scratch)
            term = stop
        return buf

    cdef void decode(
        self, float* out, idx output, idx first, idx end, char* scratch
    ) noexcept nogil:
        cdef Coded part = self.w.coded
        cdef idx word = first // part.per_word, last = (end - 1) // part.per_word
        cdef idx block = word // part.block_words, words = last + 1 - word
        cdef idx blocks = last // part.block_words + 1 - block
        part.pitch = part.scales_pitch = self.width
        part.words = self.turned(self.w.words, output, word, words, WORDS, scratch)
        part.scales = self.turned(self.w.scales, output, block, blocks, SCALES, scratch)
        if self.w.zeros is not None:
            part.zeros = self.turned(
                self.w.zeros, output, block, blocks, ZEROS, scratch
            )
        self.w.decoders.panel(&part, first, end, out)

    cdef char* turned(
        self, Plan plan, idx output, idx column, idx columns, int slot, char* scratch
    ) noexcept nogil:
        """Give some columns of a panel's outputs, each as a row of `width`."""
        cdef idx pitch = plan.size // self.w.outputs
        cdef idx rows = min(self.width, self.w.outputs - output)
        cdef char* out = scratch + self.slots[slot]
        cdef const char* found = plan.read_rows(
            output * pitch + column, rows, columns, &pitch,
            scratch + self.slots[FETCHED], scratch + self.slots[REST],
        )
        if rows < self.width:
            memset(out, 0, columns * self.width * WORD_BYTES)
        self.w.movers.transpose(out, self.width, found, pitch, rows, columns)
        return out


def launch(node, out, lhs, stored, scale, zero):
    (rows, outputs), terms = node.shape, node.lhs.shape[1]
    weights, lhs = Weights(node, stored, scale, zero), cast(lhs, FLOAT)
    if rows <= FEW_ROWS:
        return out.produce(FewRows(lhs, weights))
    width = min(sizes.panel_width(), whole_vectors(outputs))
    panels = DecodedPanels(weights, width)
    lhs, is_transposed = as_it_lies(lhs, 1, rows, terms, False)
    out.produce(
        MatrixProduct(
            Factor(lhs, 1, rows, terms, is_transposed),
            Factor(panels, 1, 1, panels.size, False),
            (1, rows, terms, outputs), FLOAT, FLOAT, width,
        )
    )
