from shadowref.backends.cpu.loops.copies cimport Axis, LoopNest
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.runtime.buffers cimport Buffer


cdef class View(Plan):
    cdef readonly tuple shape
    cdef readonly tuple strides
    cdef idx offset
    cdef LoopNest layout     # the same axes, merged where that changes nothing

    cdef int lay_out(self, tuple shape, tuple strides, idx offset, idx unit) except -1
    cdef idx next_box(
        self, idx start, idx count, LoopNest* box, idx* offset
    ) noexcept nogil
    cdef void copy(
        self, LoopNest* box, idx offset, char* out, char* scratch
    ) noexcept nogil
    cdef int axes_above(self, idx pitch) noexcept nogil


cdef class Leaf(View):
    cdef Buffer buffer
    cdef bint swapped, aligned
    cdef readonly idx repeats       # aligned runs of this many are one element
    cdef readonly idx row           # aligned runs of this many are dense, if long; or 0

    cdef int point(self, tuple shape, tuple strides, idx offset) except -1
    cdef const char* element(self, idx position) noexcept nogil
    cdef void write(self, idx start, idx count, char* values) noexcept nogil
