"""Two bytes of the operand make one. The compiler turns that loop into shuffles."""
from libc.stdint cimport uint8_t

from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes


cdef hot pack(uint8_t* out, const uint8_t* codes, idx count) noexcept nogil:
    cdef idx i
    for i in range(count):
        out[i] = codes[2 * i] & 15 | codes[2 * i + 1] << 4


cdef class Packed(Blocks):
    """Rows have whole bytes, so all of them can be taken for one."""
    cdef Plan codes
    cdef idx slot

    def __init__(self, Plan codes):
        self.codes, self.slot = codes, scratch_bytes(sizes.band(), 2)
        self.setup(
            np.dtype(np.uint8), codes.size // 2, 1 + 2 * codes.cost,
            self.slot + codes.scratch,
        )
        self.cut(self.size, 1, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const char* codes = self.codes.read(
            2 * block.column, 2 * block.columns, scratch, scratch + self.slot
        )
        pack(<uint8_t*>out, <const uint8_t*>codes, block.columns)


def plan(node, codes):
    return Packed(codes)
