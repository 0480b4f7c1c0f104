from shadowref.backends.cpu.loops.numbers cimport idx

cdef enum:
    CACHE_LINE = 64


cdef class Buffer:
    cdef char* address
    cdef object owner   # keeps the memory alive, unless a caller does


cdef class Temporary(Buffer):
    cdef readonly object dtype
    cdef readonly idx nbytes
    cdef readonly object size
    cdef readonly str purpose
    cdef void* block    # from malloc, or NULL

    cdef int allocate(self) except -1
    cdef void release(self) noexcept


cdef class Number(Buffer):
    cdef idx place
    cdef object dtype
    cdef idx float_size     # 4 or 8 if C can convert it, and otherwise 0

    cdef int set(self, value) except -1


cdef inline char* aligned(void* block) noexcept nogil:
    """The first cache line that starts in a block."""
    return <char*>block + (-<size_t>block & (CACHE_LINE - 1))


cdef inline idx scratch_bytes(idx count, idx itemsize) except -1:
    """Bytes of scratch for `count` elements, in whole cache lines."""
    if count > (<idx>1 << 46):  # more than any machine has, and far from overflow
        raise MemoryError(f"a window of {count} elements does not fit in memory")
    return (count * itemsize + CACHE_LINE - 1) & -CACHE_LINE


cdef inline int lay_out(idx* slots, dict counts, idx itemsize) except -1:
    """Find where each slot of scratch starts, from the counts of their elements."""
    for slot, count in counts.items():
        slots[slot + 1] = slots[slot] + scratch_bytes(count, itemsize)
    return 0
