from shadowref.backends.cpu.loops.numbers cimport real


cdef inline bint beats(real x, real best) noexcept nogil:
    """True of a larger value and of NaN, unless a NaN came first."""
    return (not x <= best) & (best == best)
