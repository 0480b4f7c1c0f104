from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.producer cimport Producer


# All that a layer needs to know of `count` elements: a mean and the sum of squared
# distances from it, or a maximum and the sum of exp(x - maximum).
cdef struct Summary:
    double count, centre, total


# Part of one row.
cdef struct Piece:
    const char* values
    char* out       # where its results will go
    idx row, column, count


cdef class Rows(Producer):
    cdef Plan src
    cdef bint reduces
    cdef idx width, rows, band_rows, task_rows, capacity, slot

    cdef int over(self, Plan src, idx width, dtype, bint reduces) except -1
    cdef void short_rows(self, idx first, idx rows, char* scratch) noexcept nogil
    cdef void long_row(self, idx row, char* scratch) noexcept nogil
    cdef Piece piece(self, idx row, idx column, char* scratch) noexcept nogil
    cdef Summary summarise(self, Piece piece) noexcept nogil
    cdef Summary merge(self, Summary a, Summary b) noexcept nogil
    cdef void write(self, Piece piece, Summary summary) noexcept nogil
