# The C types that regions.py is compiled with.
import cython

cdef dict _answers


@cython.final
@cython.no_gc
cdef class Region:
    cdef public object history, signature, key
    cdef public long long address, start, end
    cdef bint is_dense

    cpdef relation(self, Region other)
    cpdef bint overlaps(self, Region other) except -1
    cpdef bint covers(self, Region other) except -1
