"""The source is seen as (outer, extent, inner), and each row is added to the last.

A total depends on all before it, so this is no plan that can be read anywhere. A task
takes some whole planes, or a strip of one plane's columns, from top to bottom.
"""
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.loop cimport Loop
from shadowref.backends.cpu.loops.numbers cimport hot, idx, number
from shadowref.backends.cpu.plans.plan cimport Block, Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport Job

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops import casts
from shadowref.backends.cpu.loops.working import specialised, sum_dtype
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.runtime import schedule

ctypedef void (*AddRows)(
    char* out, const char* src, idx pitch, Block band, idx extent, bint multiplies
) noexcept nogil


cdef inline number joined(number total, number term, bint multiplies) noexcept nogil:
    return total * term if multiplies else total + term


cdef hot add_rows(
    number* out, const number* src, idx pitch, Block band, idx extent, bint multiplies
) noexcept nogil:
    """The row before `out` holds the totals so far. A new plane starts afresh."""
    cdef idx y, x, width = band.columns, row = band.row % extent
    cdef number total = out[-1]
    if width == 1 and row and row + band.rows <= extent:
        for y in range(band.rows):  # the total stays in a register
            out[y] = total = joined(total, src[y * pitch], multiplies)
        return
    for y in range(band.rows):
        if width == 1:
            total = joined(total, src[y * pitch], multiplies) if row else src[y * pitch]
            out[y] = total
        elif row:
            for x in range(width):
                out[y * width + x] = joined(
                    out[(y - 1) * width + x], src[y * pitch + x], multiplies
                )
        else:
            memcpy(out + y * width, src + y * pitch, width * sizeof(number))
        row = row + 1 if row + 1 < extent else 0


cdef class Scan(Job):
    cdef Plan src
    cdef Leaf target
    cdef AddRows add_rows
    cdef bint multiplies    # in place of adding
    cdef Loop narrow        # to the target's dtype, or None
    cdef idx extent, inner, task_rows, task_columns, capacity, slot

    def __init__(self, Plan src, idx extent, idx inner, Leaf target, bint multiplies):
        self.multiplies = multiplies
        self.src, self.extent, self.inner = src, extent, inner
        self.capacity = sizes.block
        self.task_columns = min(inner, max(self.capacity // 2, 1))
        self.task_rows = extent * max(sizes.tile() // (extent * inner), 1)
        self.tasks = ceil_div(src.size // inner, self.task_rows)
        self.tasks *= ceil_div(inner, self.task_columns)
        self.work = (2 + src.cost) * self.task_rows * self.task_columns
        self.slot = scratch_bytes(self.capacity, src.itemsize)
        self.scratch = 3 * self.slot + src.scratch
        specialised(install_loop, src.dtype)(0, self)
        self.target = target
        if target.dtype != self.src.dtype:
            self.narrow = casts.loop_for(self.src.dtype, target.dtype)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx across = ceil_div(self.inner, self.task_columns), pitch
        cdef Block band = Block(task // across * self.task_rows, 0, 0, 0)
        cdef idx end = min(band.row + self.task_rows, self.src.size // self.inner)
        cdef char* totals = scratch + 2 * self.slot
        cdef const char* terms
        band.column = task % across * self.task_columns
        band.columns = min(self.task_columns, self.inner - band.column)
        cdef idx row_bytes = band.columns * self.src.itemsize
        while band.row < end and not self.cancellation.requested:
            band.rows = min(end - band.row, self.capacity // band.columns)
            pitch = self.inner
            terms = self.src.read_rows(
                band.row * self.inner + band.column, band.rows, band.columns, &pitch,
                scratch, totals + self.slot,
            )
            self.add_rows(totals, terms, pitch, band, self.extent, self.multiplies)
            memcpy(totals - row_bytes, totals + (band.rows - 1) * row_bytes, row_bytes)
            self.store(band, totals, scratch)
            band.row += band.rows

    cdef void store(self, Block band, char* totals, char* spare) noexcept nogil:
        cdef idx y, count = band.rows * band.columns, size = self.target.itemsize
        cdef idx start = band.row * self.inner + band.column
        cdef char* arrays[2]
        cdef idx steps[2]
        if self.narrow is not None:
            arrays[:], steps[:] = [totals, spare], [self.src.itemsize, size]
            self.narrow.function(arrays, &count, steps, self.narrow.extra)
            totals = spare
        if band.columns == self.inner:
            self.target.write(start, count, totals)
            return
        for y in range(band.rows):
            self.target.write(
                start + y * self.inner, band.columns, totals + y * band.columns * size
            )


def install_loop(number _, Scan job):
    job.add_rows = <AddRows><void*>add_rows[number]


def scan(node, out, src, multiplies):
    _, extent, inner = node._around()
    terms = cast(src, sum_dtype(node.dtype, extent))
    schedule.current().add(Scan(terms, extent, inner, out.leaf, multiplies))


def launch(node, out, src):
    scan(node, out, src, multiplies=False)
