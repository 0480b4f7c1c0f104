"""Putting elements in order, by way of unsigned *keys* that compare as they should.

Then NaN, the sign and the direction need no further thought. A key of 32 bits and its
position make one integer of 64. No two of those are equal, so the fastest sort of plain
integers gives a stable order. That inner loop is NumPy's, which uses vectors.
"""
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

from shadowref.backends.cpu.loops.numbers cimport hot

import numpy as np

from shadowref.core.dtypes import accumulator, is_float

cnp.import_array()

ctypedef int (*SortIntegers)(void* start, cnp.npy_intp count, void* _) noexcept nogil

cdef extern from *:
    """
    #define sr_sort_of(descr) PyDataType_GetArrFuncs(descr)->sort[NPY_QUICKSORT]
    """
    SortIntegers sr_sort_of(cnp.dtype descr)

cdef SortIntegers sort32 = sr_sort_of(np.dtype(np.uint32))
cdef SortIntegers sort64 = sr_sort_of(np.dtype(np.uint64))

ctypedef fused unsigned_key:
    uint32_t
    uint64_t

cdef enum:
    FLOAT, SIGNED, UNSIGNED
    LOOK = 32   # elements that are compared with a rival at a time

cdef uint64_t LOW_HALF = 0xffffffff


cdef inline unsigned_key key_of(unsigned_key bits, int kind, unsigned_key flip) noexcept nogil:
    """A negative float grows as its bits shrink, so those are all flipped."""
    cdef unsigned_key ones = <unsigned_key>-1, sign = ones ^ ones >> 1, size = bits & ~sign
    cdef unsigned_key infinity = <unsigned_key>0x7f800000
    if unsigned_key is uint64_t:
        infinity = 0x7ff0000000000000
    if kind == FLOAT:  # both zeros get one key, and so do all NaNs
        bits = ones if size > infinity else sign - size if bits & sign else sign + size
    elif kind == SIGNED:
        bits ^= sign
    return bits ^ flip


cdef hot number_keys(
    uint64_t* out, const unsigned_key* values, idx count, int kind, unsigned_key flip
) noexcept nogil:
    """Put the lower 32 bits of each key above its position."""
    cdef idx i
    for i in range(count):
        out[i] = <uint64_t>key_of(values[i], kind, flip) << 32 | <uint64_t>i


cdef hot make_keys(
    unsigned_key* out, const unsigned_key* values, idx count, int kind, unsigned_key flip,
    bint* lose_bits,
) noexcept nogil:
    cdef unsigned_key lost = 0, key
    cdef idx i
    for i in range(count):
        key = key_of(values[i], kind, flip)
        lost |= value_of(key, kind, flip) ^ values[i]
        out[i] = key
    lose_bits[0] = lost != 0


cdef inline unsigned_key value_of(unsigned_key key, int kind, unsigned_key flip) noexcept nogil:
    cdef unsigned_key ones = <unsigned_key>-1, sign = ones ^ ones >> 1
    key ^= flip
    if kind == FLOAT:
        return key - sign if key & sign else sign | (sign - key)
    return key ^ sign if kind == SIGNED else key


cdef hot undo_keys(unsigned_key* keys, idx count, int kind, unsigned_key flip) noexcept nogil:
    cdef idx i
    for i in range(count):
        keys[i] = value_of(keys[i], kind, flip)


cdef hot find_ahead(
    const unsigned_key* values, idx* place, idx end, unsigned_key rival, int kind,
    unsigned_key flip,
) noexcept nogil:
    """Few are ahead, so first look at many together, with no branch for each."""
    cdef unsigned_key limit = key_of(rival, kind, flip), found = 0
    cdef idx i = place[0], lane
    while i + LOOK <= end:
        for lane in range(LOOK):
            found |= key_of(values[i + lane], kind, flip) < limit
        if found:
            break
        i += LOOK
    while i < end and key_of(values[i], kind, flip) >= limit:
        i += 1
    place[0] = i


def working_dtype(dtype):
    """Return a dtype of 32 or 64 bits that holds the same numbers."""
    if is_float(dtype):
        return accumulator(dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


cdef class Ranking:
    """The loops for one working dtype and one direction."""

    def __init__(self, dtype, bint descending):
        self.kind = FLOAT if is_float(dtype) else SIGNED if dtype.kind == "i" else UNSIGNED
        self.itemsize, self.flip = dtype.itemsize, -<uint64_t>descending

    cdef void rank(
        self, uint64_t* order, const char* values, idx count, uint64_t* spare
    ) noexcept nogil:
        """Put the position of each element in turn in the lower half of `order`."""
        cdef const uint64_t* wide = <const uint64_t*>values
        cdef idx i
        if self.itemsize == 4:
            number_keys(order, <uint32_t*>values, count, self.kind, <uint32_t>self.flip)
            sort64(order, count, NULL)
            return
        # A wider key is sorted by its lower half, and then stably by its upper half.
        number_keys(spare, wide, count, self.kind, self.flip)
        sort64(spare, count, NULL)
        for i in range(count):
            order[i] = key_of(wide[spare[i] & LOW_HALF], self.kind, self.flip) & ~LOW_HALF
            order[i] |= <uint64_t>i
        sort64(order, count, NULL)
        for i in range(count):
            order[i] = spare[order[i] & LOW_HALF]

    cdef bint sort_alone(self, char* out, const char* values, idx count) noexcept nogil:
        """Sort with no positions, unless a -0.0 or a NaN would lose its own bits."""
        cdef uint32_t flip = <uint32_t>self.flip
        cdef bint lose_bits
        if self.itemsize == 4:
            make_keys(<uint32_t*>out, <uint32_t*>values, count, self.kind, flip, &lose_bits)
            if not lose_bits:
                sort32(out, count, NULL)
                undo_keys(<uint32_t*>out, count, self.kind, flip)
        else:
            make_keys(<uint64_t*>out, <uint64_t*>values, count, self.kind, self.flip, &lose_bits)
            if not lose_bits:
                sort64(out, count, NULL)
                undo_keys(<uint64_t*>out, count, self.kind, self.flip)
        return not lose_bits

    cdef idx next_ahead(
        self, const char* values, idx start, idx end, const char* rival
    ) noexcept nogil:
        """Find the next element that comes strictly before `rival`, or else `end`."""
        if self.itemsize == 4:
            find_ahead(
                <uint32_t*>values, &start, end, (<uint32_t*>rival)[0], self.kind,
                <uint32_t>self.flip,
            )
        else:
            find_ahead(
                <uint64_t*>values, &start, end, (<uint64_t*>rival)[0], self.kind, self.flip
            )
        return start
