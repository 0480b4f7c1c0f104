from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport Multiply
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport View

cdef enum:
    TILES_PER_TASK = 4      # of `sizes.tile_columns` outputs for each filter
    FEW_FILTERS = 4         # with fewer, as in depthwise, a task has room for more
    ENOUGH_TASKS = 16       # to keep threads busy to the end


# core.windows.Windows, and the source's stride along that axis.
cdef struct Line:
    idx extent, size, stride, before, number, dilation, step


# Some filters, and a band of their outputs in one image.
cdef struct Part:
    idx image, group, filter, filters, z, top, rows, left, columns


cdef class Bands(Producer):
    cdef View src
    cdef Plan offsets       # for each term of a chunk, where its band is staged
    cdef Multiply multiply
    cdef Line z, y, x
    cdef idx groups, channels, filters, taps    # channels and filters in one group
    cdef idx chunk_channels, chunk_taps
    cdef idx task_rows, task_columns
    cdef idx halo           # the rows that a shared band has extra, or 0
    cdef idx band           # elements in a staged band
    cdef idx image_bands, bands     # in one filter's output: of an image, and of all
    cdef idx image_step, channel_step, staged_bytes

    cdef Part band_at(self, idx band, idx group) noexcept nogil
    cdef void stage_chunk(
        self, const Part* part, idx channel, idx first_tap, char* out, char* scratch
    ) noexcept nogil
    cdef void stage(
        self, const Part* part, idx channel, idx channels, idx tap,
        char* out, char* scratch,
    ) noexcept nogil


cdef inline idx even_share(idx total, idx most) noexcept:
    """Cut 56 into four times 14, and not into 16, 16, 16 and 8."""
    return ceil_div(total, ceil_div(total, max(most, 1)))
