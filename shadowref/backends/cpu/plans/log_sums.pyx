"""The logarithm of a row's sum of exponentials, and what is made of it.

The highest score is taken off first, so that no exp overflows.
"""
from libc.math cimport INFINITY, NAN, exp, isinf, log

from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.lanes cimport POWER, row_sum
from shadowref.backends.cpu.loops.numbers cimport hot, idx, larger, real
from shadowref.backends.cpu.plans.rows cimport Piece, Rows, Summary

from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.core.reducers import MAXIMUM


cdef hot powers(Fold maximum, const real* x, idx n, Summary* out) noexcept nogil:
    cdef real highest
    maximum.windows(<char*>&highest, <const char*>x, Pattern(1, 0, 0, 1, n, n, 1))
    out[0] = Summary(n, highest, 0)
    if not isinf(highest):
        out.total = row_sum(POWER, x, x + n, n, highest)


cdef hot lowered(real* out, const real* x, idx n, Summary summary) noexcept nogil:
    cdef real highest = <real>summary.centre
    cdef real log_sum = <real>(NAN if isinf(highest) else log(summary.total))
    cdef idx i
    for i in range(n):
        out[i] = (x[i] - highest) - log_sum


cdef class LogSums(Rows):
    cdef Fold maximum

    def __init__(self, src, width, reduces):
        self.over(src, width, src.dtype, reduces)
        self.maximum = fold_for(MAXIMUM, self.src.dtype)

    cdef Summary summarise(self, Piece piece) noexcept nogil:
        cdef Summary found
        if self.src.itemsize == 4:
            powers(self.maximum, <float*>piece.values, piece.count, &found)
        else:
            powers(self.maximum, <double*>piece.values, piece.count, &found)
        return found

    cdef Summary merge(self, Summary a, Summary b) noexcept nogil:
        """Each part's sum is rescaled from its own highest score to the joint one."""
        cdef Summary both = Summary(a.count + b.count, larger(a.centre, b.centre), 0)
        if not isinf(both.centre):
            both.total = a.total * exp(a.centre - both.centre)
            both.total += b.total * exp(b.centre - both.centre)
        return both


cdef class LogSoftmax(LogSums):
    def __init__(self, src, width):
        LogSums.__init__(self, src, width, False)

    cdef void write(self, Piece piece, Summary summary) noexcept nogil:
        if self.itemsize == 4:
            lowered(<float*>piece.out, <float*>piece.values, piece.count, summary)
        else:
            lowered(<double*>piece.out, <double*>piece.values, piece.count, summary)


cdef class LogSumExp(LogSums):
    """A row whose highest score is +inf gives `at_infinity`."""
    cdef double at_infinity

    def __init__(self, src, width, at_infinity=INFINITY):
        LogSums.__init__(self, src, width, True)
        self.at_infinity = at_infinity

    cdef void write(self, Piece piece, Summary summary) noexcept nogil:
        cdef double found = summary.centre + log(summary.total)
        if summary.centre == INFINITY:
            found = self.at_infinity
        (<double*>piece.out)[0] = found
