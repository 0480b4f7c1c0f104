"""Checking an operand that holds indices, before any kernel uses it as addresses."""
from libc.math cimport floor
from libc.stdint cimport uint64_t

from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport Job

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.core.indices import as_index
from shadowref.core.dtypes import is_float


cdef hot check_whole(
    int* bad, const uint64_t* index, idx n, uint64_t lowest, uint64_t limit
) noexcept nogil:
    """As unsigned, an index below the lowest is a vast way above it."""
    cdef int found = 0
    cdef idx i
    for i in range(n):
        found |= index[i] - lowest >= limit - lowest
    bad[0] = found


cdef hot check_floats(
    int* bad, const double* index, idx n, double limit
) noexcept nogil:
    cdef int good = 1
    cdef idx i
    for i in range(n):
        good &= (index[i] >= 0) & (index[i] < limit) & (index[i] == floor(index[i]))
    bad[0] = not good


cdef class CheckIndices(Job):
    """Raises `IndexError` for the first element that is not in the range `valid`."""
    cdef Leaf indices
    cdef Plan widened
    cdef idx lowest, limit, tile, staging
    cdef bint is_float, failed
    cdef tuple names    # of the function and of its operand

    def __init__(self, Leaf indices, valid, tuple names):
        self.indices, self.names = indices, names
        self.lowest, self.limit = valid.start, valid.stop
        self.is_float = is_float(indices.dtype)
        self.widened = cast(indices, np.float64 if self.is_float else np.int64)
        self.tile = self.work = min(sizes.tile(), indices.size)
        self.staging = scratch_bytes(self.tile, self.widened.itemsize)
        self.scratch = self.staging + self.widened.scratch
        self.tasks = ceil_div(indices.size, self.tile)

    cdef int execute(self) except -1:
        self.failed = False
        Job.execute(self)
        if self.failed:
            self.refuse_the_first()
        return 0

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx start = task * self.tile
        cdef idx count = min(self.tile, self.widened.size - start)
        cdef int bad
        cdef const char* tile = self.widened.read(
            start, count, scratch, scratch + self.staging
        )
        if self.is_float:
            check_floats(&bad, <const double*>tile, count, self.limit)
        else:
            check_whole(&bad, <const uint64_t*>tile, count, self.lowest, self.limit)
        if bad:
            self.failed = True

    cdef int refuse_the_first(self) except -1:
        array, limit = self.indices.as_array(), self.limit
        if self.is_float:
            good = (array < np.float64(limit)) & (array == np.floor(array))
        else:
            good = array < limit
        bad = array[~(good & (array >= self.lowest))]
        as_index(bad[0], limit, *self.names, self.lowest)
        return 0  # uncounted: that has raised
