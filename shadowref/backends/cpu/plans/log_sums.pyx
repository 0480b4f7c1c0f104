"""The logarithm of a row's sum of exponentials, and what is made of it.

The highest score is taken off first, so that no exp overflows. Short rows would
leave vectors half empty, so a band of those is transposed, and each gets one lane.
"""
from libc.math cimport INFINITY, NAN, exp, isinf, log

from shadowref.backends.cpu.loops.copies cimport transpose_rows
from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.lanes cimport POWER, row_sum, term
from shadowref.backends.cpu.loops.logarithms cimport logarithm
from shadowref.backends.cpu.loops.numbers cimport (
    absolute, hot, idx, larger, real, select
)
from shadowref.backends.cpu.plans.rows cimport Piece, Rows, Summary

from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.core.reducers import MAXIMUM

cdef enum:
    SHORT = 128         # elements in a row
    BAND_ROWS = 64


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


cdef hot sum_up_columns(
    LogSums job, real* x, idx rows, double* log_sums
) noexcept nogil:
    """`x` has a column for each row. With no `log_sums`, it becomes the log-softmax."""
    cdef real highest[BAND_ROWS]
    cdef real total[BAND_ROWS]
    cdef real infinity = INFINITY, nan = NAN
    cdef idx i, k
    for i in range(rows):
        highest[i], total[i] = x[i], 0
    for k in range(1, job.width):
        for i in range(rows):
            highest[i] = larger(x[k * rows + i], highest[i])
    for k in range(job.width):
        for i in range(rows):
            total[i] += term(POWER, x, x, k * rows + i, highest[i])
    for i in range(rows):
        total[i] = select(absolute(highest[i]) == infinity, nan, logarithm(total[i]))
    for i in range(rows if log_sums else 0):
        log_sums[i] = job.log_sum(highest[i], total[i])
    for k in range(0 if log_sums else job.width):
        for i in range(rows):
            x[k * rows + i] = (x[k * rows + i] - highest[i]) - total[i]


cdef class LogSums(Rows):
    """A row whose highest score is +inf has `at_infinity` as its log-sum."""
    cdef double at_infinity
    cdef Fold maximum

    def __init__(self, src, width, reduces):
        self.over(src, width, src.dtype, reduces)
        self.maximum = fold_for(MAXIMUM, self.src.dtype)
        if width <= SHORT:
            self.band_rows = min(max(self.capacity // width, 1), BAND_ROWS)
            self.scratch += self.slot

    cdef void short_rows(self, idx first, idx rows, char* scratch) noexcept nogil:
        if self.width > SHORT:
            Rows.short_rows(self, first, rows, scratch)
            return
        cdef idx width = self.width, size = self.src.itemsize
        cdef idx outputs = 1 if self.reduces else width
        cdef char* columns = scratch + 2 * self.slot
        cdef char* out = self.destination(first * outputs, scratch + self.slot)
        cdef double* log_sums = <double*>out if self.reduces else NULL
        cdef const char* band = self.src.read(
            first * width, rows * width, scratch, columns
        )
        transpose_rows(columns, rows, band, width, rows, width, size)
        if size == 4:
            sum_up_columns(self, <float*>columns, rows, log_sums)
        else:
            sum_up_columns(self, <double*>columns, rows, log_sums)
        if not self.reduces:
            transpose_rows(out, width, columns, rows, width, rows, size)
        self.emit(first * outputs, rows * outputs, out, columns)

    cdef inline double log_sum(self, double highest, double rest) noexcept nogil:
        if isinf(highest):
            return self.at_infinity if highest > 0 else highest
        return highest + rest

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
    def __init__(self, src, width, at_infinity=INFINITY):
        LogSums.__init__(self, src, width, True)
        self.at_infinity = at_infinity

    cdef void write(self, Piece piece, Summary summary) noexcept nogil:
        (<double*>piece.out)[0] = self.log_sum(summary.centre, log(summary.total))
