"""col2im, a tap at a time: one tap of all the patches is a grid over the image."""
from libc.string cimport memset

from shadowref.backends.cpu.loops.numbers cimport __builtin_prefetch, hot, idx, number
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan, ceil_div
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.loops.working import specialised, sum_dtype


cdef struct PatchAxis:
    idx taps, dilate, stride, number

cdef struct Landing:    # the patches whose tap lands in a block, along one axis
    idx first, count
    idx offset          # where in the block the first one lands

ctypedef void (*AddGrid)(
    char* out, idx out_pitch, idx stride, const char* src, idx src_pitch,
    idx rows, idx columns, idx ahead,
) noexcept nogil


cdef inline Landing landing(PatchAxis p, idx tap, idx start, idx count) noexcept nogil:
    cdef idx shift = tap * p.dilate - start
    cdef idx first = max(ceil_div(-shift, p.stride), 0)
    cdef idx end = min(ceil_div(count - shift, p.stride), p.number)
    return Landing(first, end - first, first * p.stride + shift)


cdef hot add_grid(
    number* out, idx out_pitch, idx stride, const number* src, idx src_pitch,
    idx rows, idx columns, idx ahead,
) noexcept nogil:
    cdef idx y, x
    for y in range(rows):
        # The next tap lies far away, where the hardware would not think to look.
        for x in range(0, columns * <idx>sizeof(number), 64):
            __builtin_prefetch(<const char*>(src + y * src_pitch + ahead) + x)
        if stride == 1:  # the same loop, but this copy vectorises
            for x in range(columns):
                out[y * out_pitch + x] += src[y * src_pitch + x]
        else:
            for x in range(columns):
                out[y * out_pitch + x * stride] += src[y * src_pitch + x]


cdef class PackPatches(Blocks):
    cdef Plan src
    cdef PatchAxis down, across
    cdef idx channels, images, staging, ahead
    cdef AddGrid add_grid

    def __init__(self, node, Plan src):
        stride_y, stride_x, dilate_y, dilate_x = node._steps()
        self.down = PatchAxis(node.psize_y, dilate_y, stride_y, node.o_height)
        self.across = PatchAxis(node.psize_x, dilate_x, stride_x, node.o_width)
        self.src, self.channels = src, node.i_channel
        self.images = node.size // (node.i_channel * node.i_height * node.i_width)
        self.ahead = node.src.shape[-1] if src.is_dense else 0
        self.staging = scratch_bytes(sizes.band(), src.itemsize)
        cost = 1 + (1 + src.cost) * src.size / node.size
        self.setup(src.dtype, node.size, cost, self.staging + src.scratch)
        self.cut(node.i_width, node.i_height, sizes.band())
        specialised(install_loop, src.dtype)(0, self)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx plane = block.row // self.height, tap_y, tap_x, mat_row, row, pitch
        cdef idx image = plane // self.channels, channel = plane % self.channels
        cdef Landing y, x
        cdef const char* grid
        memset(out, 0, block.rows * block.columns * self.itemsize)
        for tap_y in range(self.down.taps):
            y = landing(self.down, tap_y, block.row % self.height, block.rows)
            for tap_x in range(self.across.taps if y.count > 0 else 0):
                x = landing(self.across, tap_x, block.column, block.columns)
                if self.cancellation.requested:
                    return
                if x.count <= 0:
                    continue
                mat_row = (channel * self.down.taps + tap_y) * self.across.taps + tap_x
                row = (mat_row * self.images + image) * self.down.number + y.first
                pitch = self.across.number
                grid = self.src.read_rows(
                    row * self.across.number + x.first, y.count, x.count, &pitch,
                    scratch, scratch + self.staging,
                )
                self.add_grid(
                    out + (y.offset * block.columns + x.offset) * self.itemsize,
                    self.down.stride * block.columns, self.across.stride,
                    grid, pitch, y.count, x.count, self.ahead,
                )


def install_loop(number _, PackPatches packer):
    packer.add_grid = <AddGrid><void*>add_grid[number]


def plan(node, src):
    working = sum_dtype(node.dtype, node.psize_y * node.psize_x)
    return cast(PackPatches(node, cast(src, working)), node.dtype)
