from libc.stdint cimport uint64_t

from shadowref.backends.cpu.loops.numbers cimport idx


cdef class Ranking:
    cdef int kind           # which of the working dtypes
    cdef idx itemsize
    cdef uint64_t flip      # all ones if the largest come first

    cdef void rank(
        self, uint64_t* order, const char* values, idx count, uint64_t* spare
    ) noexcept nogil
    cdef bint sort_alone(self, char* out, const char* values, idx count) noexcept nogil
    cdef idx next_ahead(
        self, const char* values, idx start, idx end, const char* rival
    ) noexcept nogil
