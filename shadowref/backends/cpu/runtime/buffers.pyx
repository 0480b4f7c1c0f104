"""The memory that plans read and write.

A plan holds a `Buffer` and no address. The address is put in before each run, so one
plan serves any arrays of the same layout.
"""
cimport numpy as cnp
from libc.stdlib cimport free, malloc

import sys

import numpy as np

from shadowref.core import allocation, dtypes
from shadowref.core.spares import spares

cnp.import_array()

cdef idx LARGE = allocation.LARGE_TEMPORARY


cdef class Buffer:
    """The memory of an ndarray that is given here, or of one that each run gives."""

    def __init__(self, cnp.ndarray array=None):
        if array is not None:
            self.owner, self.address = array, <char*>cnp.PyArray_DATA(array)


cdef class Temporary(Buffer):
    """Memory that exists for only part of a run. `purpose` is for `make_plan`."""

    def __init__(self, size, dtype, str purpose):
        self.size, self.dtype, self.purpose = size, dtype, purpose
        self.nbytes = min(size * dtype.itemsize, sys.maxsize - CACHE_LINE)

    cdef int allocate(self) except -1:
        if self.nbytes >= LARGE:  # these are kept for reuse
            self.owner = spares.take(self.nbytes + CACHE_LINE)
            self.address = aligned(cnp.PyArray_DATA(self.owner))
            return 0
        self.block = malloc(self.nbytes + CACHE_LINE)
        if self.block == NULL:
            raise MemoryError(f"cannot allocate {self.nbytes} bytes")
        self.address = aligned(self.block)
        return 0

    cdef void release(self) noexcept:
        free(self.block)
        if self.owner is not None:
            spares.give(self.owner)
        self.block, self.owner = NULL, None


cdef class Number(Buffer):
    """The program's number at `place`, rounded to `dtype` and kept as `stored`."""

    def __init__(self, idx place, dtype, stored):
        Buffer.__init__(self, np.empty((), stored))
        self.place, self.dtype = place, dtype
        if dtype == stored and dtype in (np.float32, np.float64):
            self.float_size = dtype.itemsize

    cdef int set(self, value) except -1:
        if self.float_size == 4:
            (<float*>self.address)[0] = value
        elif self.float_size == 8:
            (<double*>self.address)[0] = value
        else:
            self.owner[()] = dtypes.fitted(value, self.dtype, "scalar")
        return 0
