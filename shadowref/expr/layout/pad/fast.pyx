"""Padding copies the part of a block that shows the image, and paints the rest."""
from shadowref.backends.cpu.loops.copies cimport copy_rows, fill_rows
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.plans.view cimport Leaf

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.save import in_row_order
from shadowref.backends.cpu.plans.view import constant


cdef class Pad(Blocks):
    cdef Plan src
    cdef Leaf value
    cdef idx pad_y, pad_x, src_height, src_width, staging

    def __init__(self, node, Plan src):
        self.src, self.value = src, constant(node.value, node.dtype, 1)
        self.pad_y, self.pad_x = node.pad_y, node.pad_x
        self.src_height, self.src_width = node.src_height, node.src_width
        self.staging = scratch_bytes(sizes.band(), src.itemsize)
        self.setup(node.dtype, node.size, src.cost + 1, self.staging + src.scratch)
        self.cut(node.shape[-1], node.shape[-2], sizes.band())

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        # The block's corner, in the image's coordinates, and how much of it is image.
        cdef idx y = block.row % self.height - self.pad_y, x = block.column - self.pad_x
        cdef idx top = max(-y, 0), bottom = min(self.src_height - y, block.rows)
        cdef idx left = max(-x, 0), right = min(self.src_width - x, block.columns)
        cdef idx pitch = self.src_width, width = block.columns, size = self.itemsize
        cdef idx src_row = block.row // self.height * self.src_height + y + top
        cdef const char* image
        if top >= bottom or left >= right:
            self.paint(out, width, 1, block.rows * width)
            return
        image = self.src.read_rows(
            src_row * self.src_width + x + left, bottom - top, right - left, &pitch,
            scratch, scratch + self.staging,
        )
        copy_rows(
            out + (top * width + left) * size, width, image, pitch,
            bottom - top, right - left, size,
        )
        # Before the image, between the end of one row and the next, and after it.
        self.paint(out, width, 1, top * width + left)
        self.paint(
            out + (top * width + right) * size, width,
            bottom - top - 1, width - (right - left),
        )
        self.paint(
            out + ((bottom - 1) * width + right) * size, width,
            1, (block.rows - bottom + 1) * width - right,
        )

    cdef void paint(self, char* out, idx pitch, idx rows, idx columns) noexcept nogil:
        fill_rows(out, pitch, self.value.first(), rows, columns, self.itemsize)


def plan(node, src):
    return Pad(node, in_row_order(src, sizes.tile()))
