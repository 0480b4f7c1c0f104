"""Each element is scrambled on its own, so a vector does many of them at once."""
from libc.stdint cimport uint32_t, uint64_t

from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan

import numpy as np

cdef extern from "philox.h" nogil:
    void sr_philox(uint32_t* out, uint64_t first, idx count, uint64_t key)

cdef enum:
    COST = 10


cdef class RandomBits(Plan):
    cdef Plan seed

    def __init__(self, Plan seed, idx size):
        self.seed = seed
        self.setup(np.dtype(np.uint32), size, COST, seed.scratch)

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef uint64_t key
        self.seed.read_into(0, 1, <char*>&key, scratch)
        sr_philox(<uint32_t*>buf, start, count, key)
        return buf


def plan(node, seed):
    return RandomBits(seed, node.size)
