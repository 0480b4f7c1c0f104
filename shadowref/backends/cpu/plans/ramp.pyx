"""The plan whose elements are evenly spaced."""
from libc.stdint cimport INT32_MAX, int64_t

from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.plans.plan cimport Plan

import numpy as np

from shadowref.core.dtypes import wrapped


cdef hot whole_steps(
    int64_t* out, idx start, idx count, int64_t first, int64_t step
) noexcept nogil:
    cdef idx i
    for i in range(count):
        out[i] = first + (start + i) * step


cdef hot float_steps(
    double* out, idx start, idx count, double first, double step
) noexcept nogil:
    cdef idx i
    cdef int near  # AVX2 converts only 32-bit integers to floats
    if start + count <= INT32_MAX:
        for near in range(<int>start, <int>(start + count)):
            out[near - start] = first + near * step
    else:
        for i in range(count):
            out[i] = first + (start + i) * step


cdef class Ramp(Plan):
    """first + i * step: in float64 if they are floats, and else in int64, wrapping."""
    cdef bint whole
    cdef int64_t whole_first, whole_step
    cdef double first, step

    def __init__(self, idx size, first=0, step=1):
        self.whole = isinstance(step, int)
        self.setup(np.dtype(np.int64 if self.whole else np.float64), size, 2, 0)
        if self.whole:
            self.whole_first = wrapped(first, self.dtype)
            self.whole_step = wrapped(step, self.dtype)
        else:
            self.first, self.step = first, step

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        if self.whole:
            whole_steps(<int64_t*>buf, start, count, self.whole_first, self.whole_step)
        else:
            float_steps(<double*>buf, start, count, self.first, self.step)
        return buf
