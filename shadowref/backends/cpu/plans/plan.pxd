from shadowref.backends.cpu.loops.numbers cimport __builtin_prefetch, idx
from shadowref.backends.cpu.runtime.buffers cimport CACHE_LINE
from shadowref.backends.cpu.runtime.driver cimport Cancellation

cdef enum:
    # Once a row has begun to arrive, the hardware fetches the rest of it unasked.
    PREFETCH_BYTES = 512


cdef class Plan:
    cdef readonly object dtype
    cdef readonly idx itemsize
    cdef readonly idx size          # elements
    cdef readonly idx granularity   # spans aligned to this are cheapest; all are legal
    cdef readonly idx scratch       # bytes that this subtree needs per thread
    cdef readonly double cost       # rough additions per element, for the whole subtree
    cdef readonly bint is_dense     # all the elements lie in order, from `first()` on
    cdef readonly bint is_stream    # it is only maps of memory that lies in long rows

    cdef int setup(self, dtype, idx size, double cost, idx scratch) except -1
    cdef char* first(self) noexcept nogil
    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil
    cdef void read_into(
        self, idx start, idx count, char* out, char* scratch
    ) noexcept nogil
    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil


# Part of a matrix: some whole rows, or a piece of one row.
cdef struct Block:
    idx row, rows, column, columns


cdef class Blocks(Plan):
    cdef idx width, height, max_rows, max_columns
    cdef Cancellation cancellation

    cdef int cut(self, idx width, idx height, idx limit) except -1
    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil


cdef inline idx floor_div(idx a, idx b) noexcept nogil:
    """Python's a // b, for a positive b. C's division rounds towards zero."""
    return a // b if a >= 0 else -((b - 1 - a) // b)


cdef inline idx ceil_div(idx a, idx b) noexcept nogil:
    return floor_div(a - 1, b) + 1


cdef inline void prefetch(Plan plan, idx start, idx count) noexcept nogil:
    """Start fetching a short span that a jump to a random row is about to need."""
    cdef idx byte = 0
    cdef const char* first
    if plan.is_dense:
        first = plan.first() + start * plan.itemsize
        while byte < min(count * plan.itemsize, PREFETCH_BYTES):
            __builtin_prefetch(first + byte)
            byte += CACHE_LINE
