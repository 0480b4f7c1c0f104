"""The loops of <, <=, > and >=.

NumPy's own clear the processor's floating-point flags at each call, which takes as long
as comparing a short block.
"""
from libc.stdint cimport uint8_t

from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport hot, idx, number

from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import ops

cdef enum:
    OR_EQUAL = 1
    SWAPPED = 2     # a > b is b < a

CODES = {
    ops.lt: 0, ops.le: OR_EQUAL, ops.gt: SWAPPED, ops.ge: SWAPPED | OR_EQUAL
}


cdef inline void less(
    uint8_t* out, const number* a, idx a_step, const number* b, idx b_step, idx n,
    bint or_equal,
) noexcept nogil:
    cdef number x, y, a0 = a[0], b0 = b[0]
    cdef idx i
    for i in range(n):
        x, y = a[i] if a_step else a0, b[i] if b_step else b0
        out[i] = x <= y if or_equal else x < y


cdef hot comparison_loop(
    number** arrays, const idx* n, const idx* steps, void* code
) noexcept nogil:
    cdef int a = (<idx>code & SWAPPED) != 0, b = 1 - a
    cdef bint or_equal = <idx>code & OR_EQUAL
    cdef uint8_t* out = <uint8_t*>arrays[2]
    if steps[a] and steps[b]:
        less(out, arrays[a], 1, arrays[b], 1, n[0], or_equal)
    elif steps[a]:
        less(out, arrays[a], 1, arrays[b], 0, n[0], or_equal)
    else:
        less(out, arrays[a], 0, arrays[b], steps[b], n[0], or_equal)


def own_loop(number _, idx code):
    return make_loop(<void*>comparison_loop[number], <void*>code)


def loop_for(op, dtype):
    return specialised(own_loop, dtype)(0, CODES[op])
