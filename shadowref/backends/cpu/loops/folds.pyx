"""The reducers' loops, which pooling, reductions and softmax all share.

The plain loop, for one row of a `Pattern`, is:

    for i in range(count):
        out[i] = src[i * stride]
        for j in range(1, size):
            out[i] = combine(out[i], src[i * stride + j * step])

Each step of its inner loop waits for the one before, so it cannot use vectors. For
short windows `across_windows` exchanges the two loops. For long ones `within_window`
keeps many running results, and combines them at the end.
"""
cimport numpy as cnp
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.copies cimport Axis, copy_2d, fill_rows
from shadowref.backends.cpu.loops.numbers cimport (
    __builtin_prefetch, hot, larger, number, smaller
)

from functools import cache

import numpy as np

from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import reducers

cnp.import_array()

cdef enum:
    SUM, MAXIMUM, MINIMUM, PRODUCT
    LANES = 32      # running results in a long fold: enough to keep vector units busy
    AHEAD = 1024    # elements. The hardware's own fetching stops at each page's end

HOW = {
    reducers.SUM: SUM, reducers.MAXIMUM: MAXIMUM, reducers.MINIMUM: MINIMUM,
    reducers.PRODUCT: PRODUCT,
}


cdef inline number combine(int how, number a, number b) noexcept nogil:
    if how == SUM:
        return a + b
    if how == PRODUCT:
        return a * b
    return larger(a, b) if how == MAXIMUM else smaller(a, b)


cdef inline void across_windows(
    int how, number* out, const number* src, idx count, idx stride, idx size, idx step
) noexcept nogil:
    """Fold short windows side by side, so that the vectors run across windows.

    Each trip over the output takes in two or three elements of every window.
    """
    cdef idx i, j = 2 + size % 2
    if size % 2:
        for i in range(count):
            out[i] = combine(how, src[i * stride], combine(
                how, src[i * stride + step], src[i * stride + 2 * step]
            ))
    else:
        for i in range(count):
            out[i] = combine(how, src[i * stride], src[i * stride + step])
    while j < size:
        for i in range(count):
            out[i] = combine(how, out[i], combine(
                how, src[i * stride + j * step], src[i * stride + (j + 1) * step]
            ))
        j += 2


cdef inline number within_window(int how, const number* src, idx size) noexcept nogil:
    """Fold one long window. A compiler may not reorder a float sum, so we do."""
    cdef number lanes[LANES]
    cdef idx i = LANES, lane
    for lane in range(LANES):
        lanes[lane] = src[lane]
    while i + LANES <= size:
        for lane in range(0, LANES, 16):
            __builtin_prefetch(src + i + lane + AHEAD)
        for lane in range(LANES):
            lanes[lane] = combine(how, src[i + lane], lanes[lane])
        i += LANES
    if how == SUM or how == PRODUCT:
        for lane in range(size - i):
            lanes[lane] = combine(how, src[i + lane], lanes[lane])
    else:  # an extreme does not mind meeting an element twice
        for lane in range(LANES):
            lanes[lane] = combine(how, src[size - LANES + lane], lanes[lane])
    for lane in range(8):
        lanes[lane] = combine(
            how, combine(how, lanes[lane], lanes[lane + 8]),
            combine(how, lanes[lane + 16], lanes[lane + 24]),
        )
    for lane in range(4):
        lanes[lane] = combine(how, lanes[lane], lanes[lane + 4])
    return combine(
        how, combine(how, lanes[0], lanes[1]), combine(how, lanes[2], lanes[3])
    )


cdef inline void fold_rows(
    int how, number* out, const number* src, const Pattern* p
) noexcept nogil:
    cdef idx row, i, count, size = p.size, step = p.step
    # Running on into the next row, which is then written over, avoids a scalar tail.
    cdef idx whole_vectors = (p.count + 7) & ~7
    if p.stride != 1 or p.out_pitch != p.count or p.src_pitch < 8 or p.count < 4:
        whole_vectors = p.count
    for row in range(p.rows):
        count = whole_vectors if row + 1 < p.rows else p.count
        if step == 1 and size >= LANES:
            for i in range(p.count):
                out[i] = within_window(how, src + i * p.stride, size)
        elif p.stride == 1:  # a literal stride turns gathers into plain vector loads
            across_windows(how, out, src, count, 1, size, step)
        elif p.stride == 2 and step == 1:
            across_windows(how, out, src, count, 2, size, 1)
        else:
            across_windows(how, out, src, count, p.stride, size, step)
        out += p.out_pitch
        src += p.src_pitch


cdef hot fold_loop(
    int how, number* out, const number* src, const Pattern* pattern
) noexcept nogil:
    if how == SUM:  # a literal, so that each reducer gets loops of its own
        fold_rows(SUM, out, src, pattern)
    elif how == MAXIMUM:
        fold_rows(MAXIMUM, out, src, pattern)
    elif how == MINIMUM:
        fold_rows(MINIMUM, out, src, pattern)
    elif sizeof(number) >= 4:  # narrower integers have been widened
        fold_rows(PRODUCT, out, src, pattern)


cdef hot merge_loop(int how, number* out, const number* src, idx n) noexcept nogil:
    cdef idx i
    for i in range(n):
        out[i] = combine(how, src[i], out[i])


cdef class Fold:
    """One reducer's loops for one dtype."""

    cdef void windows(self, char* out, const char* src, Pattern p) noexcept nogil:
        """Fold the windows of `p`. `fold_loop` above leads to the loop that does it."""
        cdef idx size = self.itemsize
        if p.size <= 0:
            fill_rows(out, p.out_pitch, &self.identity, p.rows, p.count, size)
        elif p.size == 1:
            copy_2d(
                out, src, Axis(p.rows, p.out_pitch * size, p.src_pitch * size),
                Axis(p.count, size, p.stride * size), size,
            )
        else:
            self.fold_loop(self.how, out, src, &p)

    cdef void merge(self, char* out, const char* src, idx n) noexcept nogil:
        """Fold each element of `src` into the same element of `out`."""
        self.merge_loop(self.how, out, src, n)


def install_loops(number _, Fold fold):
    fold.fold_loop = <FoldLoop><void*>fold_loop[number]
    fold.merge_loop = <MergeLoop><void*>merge_loop[number]


@cache
def fold_for(reducer, dtype):
    """Return the loops of a built-in reducer, for any dtype but a 16-bit float."""
    cdef Fold fold = Fold()
    identity = np.array(reducer.identity(dtype))
    fold.how, fold.itemsize = HOW[reducer], dtype.itemsize
    memcpy(&fold.identity, cnp.PyArray_DATA(identity), fold.itemsize)
    specialised(install_loops, dtype)(0, fold)
    return fold
