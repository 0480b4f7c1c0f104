from shadowref.backends.cpu.loops.copies cimport fill_rows
from shadowref.backends.cpu.loops.numbers cimport idx


cdef inline void repeat_if_scalar(char* out, idx n, const idx* steps) noexcept nogil:
    """A cast of a scalar converts one element, and copies that."""
    if steps[0] == 0:
        fill_rows(out, 0, out, 1, n, steps[1])
