"""Moving elements between strided layouts. Only their size matters, not their type.

Steps are in bytes. `plain_copy` is right for every case; the rest is for speed.
"""
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport hot, magnitude
from shadowref.backends.cpu.loops.tiles cimport Kernels, kernels_for

import numpy as np

cdef extern from "simd.h" nogil:
    ctypedef unsigned short sr_word16
    ctypedef unsigned int sr_word32
    ctypedef unsigned long long sr_word64
    void sr_copy_vector(char* out, const char* src, idx size)
    void sr_every_other4(char* out, const char* src)
    void sr_transpose4(char* out, idx out_pitch, const char* src, idx src_pitch)

ctypedef fused word:
    uint8_t
    sr_word16
    sr_word32
    sr_word64

cdef enum:
    FEW = 8       # a loop shorter than this costs more to start than to run
    STRIP = 16    # rows or columns that are transposed together: a cache line of floats
    STRETCH = 256
    SHORT_ROW = 1024    # bytes
    SHORT_PICK = 128    # elements

# The products' packers transpose squares of whole vectors.
cdef const Kernels* KERNELS[2]
KERNELS[:] = [kernels_for(np.dtype(np.uint32)), kernels_for(np.dtype(np.float64))]


cdef inline void plain_copy(
    word* out, const char* src, Axis rows, Axis columns
) noexcept nogil:
    cdef idx y, x
    for y in range(rows.extent):
        for x in range(columns.extent):
            (<word*>(<char*>out + y * rows.out_step + x * columns.out_step))[0] = (
                (<const word*>(src + y * rows.src_step + x * columns.src_step))[0]
            )


cdef inline void short_rows(
    char* out, const char* src, Axis rows, idx length, idx vector
) noexcept nogil:
    """Copy rows a vector at a time, since a call to memcpy would cost more than that.

    A row's last vector overlaps the one before, so there is no tail to deal with.
    """
    cdef idx _, x
    for _ in range(rows.extent):
        x = 0
        while x < length - vector:
            sr_copy_vector(out + x, src + x, vector)
            x += vector
        sr_copy_vector(out + length - vector, src + length - vector, vector)
        out += rows.out_step
        src += rows.src_step


cdef inline void pick(
    word* out, const char* src, Axis rows, idx count, idx stride
) noexcept nogil:
    """Copy every `stride`-th element. With a literal stride this vectorises."""
    cdef idx y, x
    cdef word* target
    cdef const word* source
    for y in range(rows.extent):
        target = <word*>(<char*>out + y * rows.out_step)
        source = <const word*>(src + y * rows.src_step)
        for x in range(count):
            target[x] = source[x * stride]


cdef inline void short_picks(
    char* out, const char* src, Axis rows, idx count
) noexcept nogil:
    """Copy every other 32-bit word, as `short_rows` does: with no scalar tail."""
    cdef idx _, x, last = 4 * (count - 4)
    for _ in range(rows.extent):
        for x in range(0, last, 16):
            sr_every_other4(out + x, src + 2 * x)
        sr_every_other4(out + last, src + 2 * last)
        out += rows.out_step
        src += rows.src_step


cdef inline void fill(word* out, const char* src, Axis rows, idx count) noexcept nogil:
    cdef idx y, x
    cdef word value
    cdef word* target
    for y in range(rows.extent):
        target = <word*>(<char*>out + y * rows.out_step)
        value = (<const word*>(src + y * rows.src_step))[0]
        for x in range(count):
            target[x] = value


cdef inline void interleave(
    word* out, const char* src, idx rows, idx count, idx pitch
) noexcept nogil:
    """Transpose `count` long rows. With a literal count this vectorises."""
    cdef idx y, x
    for y in range(rows):
        for x in range(count):
            out[y * count + x] = (<const word*>(src + x * pitch))[y]


cdef inline void down_columns(
    word* out, const char* src, Axis rows, Axis columns
) noexcept nogil:
    """Make the long axis the inner loop, a cache-sized stretch at a time."""
    cdef idx y = 0
    cdef Axis stretch = rows
    while y < rows.extent:
        stretch.extent = min(<idx>STRETCH, rows.extent - y)
        plain_copy(
            <word*>(<char*>out + y * rows.out_step), src + y * rows.src_step,
            columns, stretch,
        )
        y += STRETCH


cdef inline void transpose(
    word* out, const char* src, Axis rows, Axis columns
) noexcept nogil:
    """Go a strip of source rows at a time, so each cache line is fetched once."""
    cdef idx x = 0, y, quad, done
    cdef Axis strip = columns, rest = rows
    cdef idx size = sizeof(word)
    cdef bint is_aligned = rows.out_step % size == columns.src_step % size == 0
    if size >= 4 and is_aligned and min(rows.extent, columns.extent) >= STRIP:
        KERNELS[size // 8].transpose(
            <char*>out, rows.out_step // size, src, columns.src_step // size,
            columns.extent, rows.extent,
        )
        return
    while x < columns.extent:
        strip.extent = min(<idx>STRIP, columns.extent - x)
        done = 0
        if sizeof(word) == 4 and strip.extent % 4 == 0:
            done = rows.extent & ~3
            for y in range(0, done, 4):
                for quad in range(x, x + strip.extent, 4):
                    sr_transpose4(
                        <char*>(out + quad) + y * rows.out_step, rows.out_step,
                        src + quad * columns.src_step + 4 * y, columns.src_step,
                    )
        rest.extent = rows.extent - done
        plain_copy(
            <word*>(<char*>(out + x) + done * rows.out_step),
            src + x * columns.src_step + done * rows.src_step, rest, strip,
        )
        x += STRIP


cdef hot copy_words(word* out, const char* src, Axis rows, Axis columns) noexcept nogil:
    cdef idx y, size = sizeof(word), count = columns.extent, step = columns.src_step
    if columns.out_step != size:
        plain_copy(out, src, rows, columns)
    elif step == size and 32 <= count * size <= SHORT_ROW:
        short_rows(<char*>out, src, rows, count * size, 32)
    elif step == size and 16 <= count * size < 32:
        short_rows(<char*>out, src, rows, count * size, 16)
    elif step == size and count * size > SHORT_ROW:
        for y in range(rows.extent):
            memcpy(
                <char*>out + y * rows.out_step, src + y * rows.src_step, count * size
            )
    elif count == 2 and rows.out_step == 2 * rows.src_step == 2 * size:
        interleave(out, src, rows.extent, 2, step)
    elif count == 3 and rows.out_step == 3 * rows.src_step == 3 * size:
        interleave(out, src, rows.extent, 3, step)
    elif size == 4 and step == 2 * size and 4 <= count <= SHORT_PICK:
        short_picks(<char*>out, src, rows, count)
    elif count < FEW and rows.extent > count:
        down_columns(out, src, rows, columns)
    elif step == 0:
        fill(out, src, rows, count)
    elif step == -size:
        pick(out, src, rows, count, -1)
    elif step == 2 * size:
        pick(out, src, rows, count, 2)
    elif step == 3 * size:
        pick(out, src, rows, count, 3)
    elif rows.src_step == size and rows.extent >= 4:
        transpose(out, src, rows, columns)
    else:
        plain_copy(out, src, rows, columns)


cdef void copy_2d(
    char* out, const char* src, Axis rows, Axis columns, idx itemsize
) noexcept nogil:
    if columns.extent == 1:
        rows, columns = columns, rows
    if itemsize == 4:
        copy_words(<sr_word32*>out, src, rows, columns)
    elif itemsize == 8:
        copy_words(<sr_word64*>out, src, rows, columns)
    elif itemsize == 2:
        copy_words(<sr_word16*>out, src, rows, columns)
    else:
        copy_words(<uint8_t*>out, src, rows, columns)


cdef void copy_box(
    char* out, const char* src, const Axis* axes, int rank, idx itemsize
) noexcept nogil:
    """Copy any number of axes, with the two that matter most for caches innermost."""
    cdef Axis order[MAX_RANK + 2]
    cdef int axis, place, used = 2
    cdef idx step
    order[0] = order[1] = Axis(1, 0, 0)
    for axis in range(rank):  # an insertion sort, the output's longest step first
        if axes[axis].extent == 1:
            continue
        place, step = used, magnitude(axes[axis].out_step)
        while place > 2 and magnitude(order[place - 1].out_step) < step:
            order[place] = order[place - 1]
            place -= 1
        order[place] = axes[axis]
        used += 1
    if magnitude(order[used - 1].src_step) > itemsize:
        for axis in range(2, used - 2):  # the source's own rows run along another axis
            if order[axis].src_step == itemsize:
                order[axis], order[used - 2] = order[used - 2], order[axis]
    place = min(2, used - 2)
    copy_nested(out, src, order + place, used - place, itemsize)


cdef void copy_nested(
    char* out, const char* src, const Axis* axes, int rank, idx itemsize
) noexcept nogil:
    cdef idx i
    if rank == 2:
        copy_2d(out, src, axes[0], axes[1], itemsize)
        return
    for i in range(axes[0].extent):
        copy_nested(
            out + i * axes[0].out_step, src + i * axes[0].src_step,
            axes + 1, rank - 1, itemsize,
        )


cdef void swap_bytes(char* data, idx count, idx itemsize) noexcept nogil:
    """Change the byte order of each element."""
    cdef idx i, byte, last = itemsize - 1
    cdef char* item
    for i in range(count):
        item = data + i * itemsize
        for byte in range(itemsize // 2):
            item[byte], item[last - byte] = item[last - byte], item[byte]
