from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.view cimport Leaf


# A piece of a matrix. Steps are in bytes.
cdef struct Panel:
    const char* first
    idx row_step, column_step


cdef class Factor:
    cdef Plan plan
    cdef bint transposed
    cdef readonly bint lazy
    cdef idx rows, columns      # as the plan has them, before any transpose
    cdef idx stack_step
    cdef Leaf memory            # where it lies, unless it is lazy
    cdef Panel whole

    cdef bint has_dense_rows(self) noexcept nogil
    cdef bint has_dense_columns(self) noexcept
    cdef Panel panel(
        self, idx matrix, idx row, idx rows, idx column, idx columns,
        char* buf, char* scratch,
    ) noexcept nogil
    cdef Panel oriented(self, Panel panel) noexcept nogil
