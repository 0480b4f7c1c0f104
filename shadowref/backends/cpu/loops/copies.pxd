from shadowref.backends.cpu.loops.numbers cimport idx

cdef enum:
    # Axes of extent 1 are dropped, so 2**63 elements have no more than this many.
    MAX_RANK = 63


# One axis of a copy: how many elements, and how far apart they lie on each side.
cdef struct Axis:
    idx extent, out_step, src_step


cdef struct LoopNest:
    int rank
    Axis axes[MAX_RANK]


cdef void copy_2d(
    char* out, const char* src, Axis rows, Axis columns, idx itemsize
) noexcept nogil
cdef void copy_box(
    char* out, const char* src, const Axis* axes, int rank, idx itemsize
) noexcept nogil
cdef void swap_bytes(char* data, idx count, idx itemsize) noexcept nogil


cdef inline void copy_rows(
    char* out, idx out_pitch, const char* src, idx src_pitch,
    idx rows, idx columns, idx itemsize,
) noexcept nogil:
    """Copy a rectangle between two matrices. Pitches are in elements."""
    copy_2d(
        out, src, Axis(rows, out_pitch * itemsize, src_pitch * itemsize),
        Axis(columns, itemsize, itemsize), itemsize,
    )


cdef inline void fill_rows(
    char* out, idx pitch, const void* value, idx rows, idx columns, idx itemsize
) noexcept nogil:
    """Set every element of a rectangle to one value."""
    copy_2d(
        out, <const char*>value, Axis(rows, pitch * itemsize, 0),
        Axis(columns, itemsize, 0), itemsize,
    )


cdef inline void transpose_rows(
    char* out, idx out_pitch, const char* src, idx src_pitch,
    idx rows, idx columns, idx size,
) noexcept nogil:
    """Pitches are in elements. `rows` and `columns` are the source's."""
    copy_2d(
        out, src, Axis(columns, out_pitch * size, size),
        Axis(rows, size, src_pitch * size), size,
    )
