from libc.stdint cimport int64_t, uint64_t

from shadowref.backends.cpu.loops.numbers cimport idx

cdef enum:
    LOOK = 32   # elements that are compared with a limit at a time


cdef class Ranking:
    cdef int kind           # which of the working dtypes
    cdef idx itemsize
    cdef uint64_t flip      # all ones if the largest come first

    cdef void rank(
        self, uint64_t* order, const char* values, idx count, idx k, uint64_t* spare
    ) noexcept nogil
    cdef bint sort_alone(self, char* out, const char* values, idx count) noexcept nogil
    cdef uint64_t key(self, const char* value) noexcept nogil
    cdef uint64_t limit_for(
        self, idx k, const char* values, idx count, char* spare, idx groups
    ) noexcept nogil
    cdef idx look(
        self, int64_t* found, const char* values, idx* place, idx end, uint64_t limit
    ) noexcept nogil
