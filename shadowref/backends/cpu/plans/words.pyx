"""An operand of bfloat16 or int8, with neighbouring terms gathered into 32-bit words.

loops/words.h says why. Zeros fill up the last word of each sum.
"""
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.remap import view_of
from shadowref.backends.cpu.plans.view import leaf_in
from shadowref.core.layout import Layout

ctypedef fused narrow:
    uint8_t
    uint16_t

cdef enum:
    WORD_BYTES = 4

WORD = np.dtype(np.uint32)


cdef class WordsAlong(Blocks):
    """The terms run along each row of `src`, so they lie side by side already."""
    cdef Plan src
    cdef idx terms, per_word

    def __init__(self, Plan src, idx terms):
        self.src, self.terms, self.per_word = src, terms, WORD_BYTES // src.itemsize
        cdef idx rows = src.size // terms, width = ceil_div(terms, self.per_word)
        self.setup(WORD, rows * width, src.cost * self.per_word, src.scratch)
        self.cut(width, rows, sizes.panel())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx y, first = block.column * self.per_word
        cdef idx start = block.row * self.terms + first
        cdef idx room = block.columns * self.per_word, size = self.src.itemsize
        cdef idx count = min(room, self.terms - first)
        if count == room:
            self.src.read_into(start, block.rows * count, out, scratch)
            return
        for y in range(block.rows):
            self.src.read_into(start + y * self.terms, count, out, scratch)
            memset(out + count * size, 0, (room - count) * size)
            out += room * size


cdef hot interleave(
    uint32_t* out, const narrow* src, idx pitch, idx rows, idx columns
) noexcept nogil:
    """Make a row of words from each few rows."""
    cdef idx x, k, y, bits = 8 * sizeof(narrow), per_word = WORD_BYTES // sizeof(narrow)
    cdef uint32_t word
    for y in range(rows // per_word):
        for x in range(columns):
            word = 0
            for k in range(per_word):
                word |= <uint32_t>src[(y * per_word + k) * pitch + x] << k * bits
            out[y * columns + x] = word
    out += rows // per_word * columns
    src += (rows - rows % per_word) * pitch
    for k in range(rows % per_word):
        for x in range(columns):
            out[x] = (out[x] if k else 0) | <uint32_t>src[k * pitch + x] << k * bits


cdef class WordsDown(Blocks):
    """The terms run down each column of a stack of matrices."""
    cdef Plan src
    cdef idx terms, per_word, slot

    def __init__(self, Plan src, idx terms, idx columns):
        self.src, self.terms, self.per_word = src, terms, WORD_BYTES // src.itemsize
        cdef idx height = ceil_div(terms, self.per_word)
        self.slot = scratch_bytes(sizes.block, WORD_BYTES)
        self.setup(
            WORD, src.size // terms * height, 1 + src.cost * self.per_word,
            self.slot + src.scratch,
        )
        self.cut(columns, height, sizes.block)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx first = block.row % self.height * self.per_word, pitch = self.width
        cdef idx rows = min(block.rows * self.per_word, self.terms - first)
        cdef const char* found = self.src.read_rows(
            (block.row // self.height * self.terms + first) * pitch + block.column,
            rows, block.columns, &pitch, scratch, scratch + self.slot,
        )
        if self.src.itemsize == 1:
            interleave(<uint32_t*>out, <uint8_t*>found, pitch, rows, block.columns)
        else:
            interleave(<uint32_t*>out, <uint16_t*>found, pitch, rows, block.columns)


def words_along(Plan plan, stack, rows, terms):
    """Return the words of each row. Memory that is such words already is not copied."""
    cdef Leaf leaf
    view = view_of(plan, (stack, rows, terms))
    if isinstance(view, Leaf) and terms * plan.itemsize % WORD_BYTES == 0:
        leaf = view
        outer, down, across = leaf.strides
        is_whole = outer % WORD_BYTES == down % WORD_BYTES == 0
        if is_whole and across == plan.itemsize and leaf.aligned and not leaf.swapped:
            shape = stack, rows, terms * plan.itemsize // WORD_BYTES
            layout = Layout(WORD, shape, (outer, down, WORD_BYTES), True, "cpu")
            return leaf_in(leaf.buffer, layout, leaf.offset)
    return WordsAlong(plan, terms)
