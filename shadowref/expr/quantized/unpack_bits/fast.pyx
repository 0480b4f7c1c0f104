"""Each byte of the operand makes two. A span may start or end in the middle of one."""
from libc.stdint cimport uint8_t

from shadowref.backends.cpu.loops.numbers cimport hot, idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes


cdef hot unpack(uint8_t* out, const uint8_t* src, idx count) noexcept nogil:
    cdef idx i
    for i in range(count // 2):
        out[2 * i], out[2 * i + 1] = src[i] & 15, src[i] >> 4
    if count % 2:
        out[count - 1] = src[count // 2] & 15


cdef class Unpacked(Blocks):
    """Rows have whole bytes, so all of them can be taken for one."""
    cdef Plan src
    cdef idx slot

    def __init__(self, Plan src, dtype):
        self.src, self.slot = src, scratch_bytes(sizes.band(), 1)
        self.setup(dtype, 2 * src.size, 1 + src.cost / 2, self.slot + src.scratch)
        self.cut(self.size, 1, sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx first = block.column // 2, odd = block.column % 2
        cdef const uint8_t* src = <const uint8_t*>self.src.read(
            first, (odd + block.columns + 1) // 2, scratch, scratch + self.slot
        )
        if odd:
            out[0] = src[0] >> 4
        unpack(<uint8_t*>out + odd, src + odd, block.columns - odd)


def plan(node, src):
    return Unpacked(src, node.dtype)
