"""Some whole rows are turned at a time, each in one loop over its pairs."""
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport hot, idx, real
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.remap import stretched

# The parts of a thread's scratch.
cdef enum:
    SRC, COS, SIN, ROW, REST


cdef inline void turn_pairs(
    real* out, const real* src, const real* cos, const real* sin, idx pairs, idx step,
    idx gap,
) noexcept nogil:
    cdef real x, y
    cdef idx i
    for i in range(pairs):
        x, y = src[i * step], src[i * step + gap]
        out[i * step] = x * cos[i] - y * sin[i]
        out[i * step + gap] = y * cos[i] + x * sin[i]


cdef hot turn_rows(Rope plan, real* out, const char** rows, idx count) noexcept nogil:
    cdef const real* src = <const real*>rows[SRC]
    cdef const real* cos = <const real*>rows[COS]
    cdef const real* sin = <const real*>rows[SIN]
    cdef idx _, i, pairs = plan.pairs, width = plan.width
    for _ in range(count):
        if plan.interleaved:
            turn_pairs(out, src, cos, sin, pairs, 2, 1)
        else:
            turn_pairs(out, src, cos, sin, pairs, 1, pairs)
        for i in range(2 * pairs, width):
            out[i] = src[i]
        out, src, cos, sin = out + width, src + width, cos + pairs, sin + pairs


cdef class Rope(Blocks):
    cdef Plan src, cos, sin
    cdef bint interleaved
    cdef idx pairs, slot

    def __init__(self, node, Plan src, Plan cos, Plan sin):
        self.src, self.cos, self.sin = src, cos, sin
        self.interleaved, self.pairs = node.interleaved, node.cos.shape[-1]
        cdef idx width = node.shape[-1], most = max(sizes.block, width)
        self.slot = scratch_bytes(most, src.itemsize)
        self.setup(
            src.dtype, src.size, 3 + src.cost + (cos.cost + sin.cost) / 2,
            REST * self.slot + max(src.scratch, cos.scratch, sin.scratch),
        )
        self.cut(width, src.size // width, most)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const char* rows[3]
        cdef bint is_whole = block.columns == self.width
        cdef char* turned = out if is_whole else scratch + ROW * self.slot
        rows[SRC] = self.fetch(self.src, self.width, block, SRC, scratch)
        rows[COS] = self.fetch(self.cos, self.pairs, block, COS, scratch)
        rows[SIN] = self.fetch(self.sin, self.pairs, block, SIN, scratch)
        if self.itemsize == 4:
            turn_rows(self, <float*>turned, rows, block.rows)
        else:
            turn_rows(self, <double*>turned, rows, block.rows)
        if not is_whole:
            turned += block.column * self.itemsize
            memcpy(out, turned, block.columns * self.itemsize)

    cdef const char* fetch(
        self, Plan plan, idx width, Block block, int slot, char* scratch
    ) noexcept nogil:
        return plan.read(
            block.row * width, block.rows * width, scratch + slot * self.slot,
            scratch + REST * self.slot,
        )


def plan(node, src, cos, sin):
    if not cos.size:
        return src
    working, shape = node._working_dtype(), (*node.shape[:-1], node.cos.shape[-1])
    cos, sin = [stretched(cast(x, working), node.cos.shape, shape) for x in (cos, sin)]
    return cast(Rope(node, cast(src, working), cos, sin), node.dtype)
