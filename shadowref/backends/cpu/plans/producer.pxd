from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.driver cimport Job


cdef class Producer(Job):
    cdef readonly Plan latest
    cdef public Plan result
    cdef Plan epilogue
    cdef Leaf out
    cdef idx itemsize, block, staging

    cdef int produce(self, working, idx size, dtype) except -1
    cdef char* destination(self, idx start, char* spare) noexcept nogil
    cdef void emit_rows(
        self, idx start, idx pitch, idx rows, idx columns, const char* values,
        char* scratch,
    ) noexcept nogil
    cdef void emit(
        self, idx start, idx count, const char* values, char* scratch
    ) noexcept nogil
