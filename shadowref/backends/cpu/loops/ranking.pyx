"""Putting elements in order, by way of unsigned *keys* that compare as they should.

Then NaN, the sign and the direction need no further thought. A key of 32 bits and its
position make one integer of 64. No two of those are equal, so the fastest sort of plain
integers gives a stable order. That inner loop is NumPy's, which uses vectors.
"""
cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t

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
    int lowest_bit "__builtin_ctz"(uint32_t bits) nogil

cdef SortIntegers sort32 = sr_sort_of(np.dtype(np.uint32))
cdef SortIntegers sort64 = sr_sort_of(np.dtype(np.uint64))

ctypedef fused Key:
    uint32_t
    uint64_t

cdef enum:
    FLOAT, SIGNED, UNSIGNED
    FEW_STEPS = 64  # comparisons, which take less time than a call of NumPy's sort

cdef uint64_t LOW_HALF = 0xffffffff


cdef inline Key all_ones_if(bint condition, Key _) noexcept nogil:
    """A mask in place of a branch, so that a loop can use vectors."""
    return -<Key>condition


cdef inline Key mirrored(Key bits, bint is_negative, int kind) noexcept nogil:
    """Move 0 to the middle of the range, or back. Negative floats count downwards."""
    cdef Key ones = <Key>-1, sign = ones ^ ones >> 1
    cdef Key down = all_ones_if(is_negative, bits) & all_ones_if(kind == FLOAT, bits)
    return -bits & down | (bits ^ sign & all_ones_if(kind != UNSIGNED, bits)) & ~down


cdef inline Key key_of(Key bits, int kind, Key flip) noexcept nogil:
    """A float is a sign and a size. Both zeros get one key, and so do all NaNs."""
    cdef Key ones = <Key>-1, sign = ones ^ ones >> 1, infinity = <Key>0x7f800000
    if Key is uint64_t:
        infinity = 0x7ff0000000000000
    infinity |= all_ones_if(kind != FLOAT, bits)
    cdef Key nan = all_ones_if(bits & ~sign > infinity, bits)
    return (mirrored(bits, bits >= sign, kind) | nan) ^ flip


cdef inline Key value_of(Key key, int kind, Key flip) noexcept nogil:
    cdef Key ones = <Key>-1, sign = ones ^ ones >> 1
    return mirrored(key ^ flip, key ^ flip < sign, kind)


cdef inline void sort_keys(Key* keys, idx count) noexcept nogil:
    if Key is uint32_t:
        sort32(keys, count, NULL)
    else:
        sort64(keys, count, NULL)


cdef inline void sort_first(uint64_t* keys, idx count, idx k) noexcept nogil:
    """Put the k least in order. A few are each carried to the front, with no branch."""
    cdef uint64_t least, other
    cdef idx i, j
    if k * count > FEW_STEPS:
        sort_keys(keys, count)
        return
    for j in range(k):
        least = keys[j]
        for i in range(j + 1, count):
            other = keys[i]
            keys[i], least = max(least, other), min(least, other)
        keys[j] = least


cdef hot number_keys(
    uint64_t* out, const Key* values, idx count, int kind, Key flip
) noexcept nogil:
    """Put the lower 32 bits of each key above its position."""
    cdef idx i
    for i in range(count):
        out[i] = <uint64_t>key_of(values[i], kind, flip) << 32 | <uint64_t>i


cdef hot sort_by_keys(
    Key* out, const Key* values, idx count, int kind, Key flip, bint* is_done
) noexcept nogil:
    cdef Key lost = 0, key
    cdef idx i
    for i in range(count):
        key = key_of(values[i], kind, flip)
        lost |= value_of(key, kind, flip) ^ values[i]
        out[i] = key
    is_done[0] = lost == 0
    if is_done[0]:
        sort_keys(out, count)
        for i in range(count):
            out[i] = value_of(out[i], kind, flip)


cdef hot sort_the_least_of_groups(
    Key* least, idx groups, const Key* values, idx count, int kind, Key flip
) noexcept nogil:
    """Element i is in group `i % groups`, so a vector serves many groups at once."""
    cdef idx i, start = 0
    for i in range(groups):
        least[i] = <Key>-1
    while start < count:
        for i in range(min(groups, count - start)):
            least[i] = min(least[i], key_of(values[start + i], kind, flip))
        start += groups
    sort_keys(least, groups)


cdef hot find_within(
    uint32_t* hits, const Key* values, idx* place, idx end, Key limit, int kind,
    Key flip,
) noexcept nogil:
    """Go on until some of `LOOK` elements are within the limit, and set their bits."""
    cdef uint32_t lane, bits = 0
    cdef idx i = place[0]
    cdef Key least
    while i + LOOK <= end:
        least = <Key>-1
        for lane in range(<uint32_t>LOOK):
            least = min(least, key_of((values + i)[lane], kind, flip))
        if least <= limit:
            break
        i += LOOK
    for lane in range(<uint32_t>min(LOOK, end - i)):
        bits |= <uint32_t>(key_of((values + i)[lane], kind, flip) <= limit) << lane
    hits[0], place[0] = bits, i


def working_dtype(dtype):
    """Return a dtype of 32 or 64 bits that holds the same numbers."""
    if is_float(dtype):
        return accumulator(dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


cdef class Ranking:
    """The loops for one working dtype and one direction."""

    def __init__(self, dtype, bint descending):
        integers = SIGNED if dtype.kind == "i" else UNSIGNED
        self.kind = FLOAT if is_float(dtype) else integers
        self.itemsize, self.flip = dtype.itemsize, -<uint64_t>descending

    cdef void rank(
        self, uint64_t* order, const char* values, idx count, idx k, uint64_t* spare
    ) noexcept nogil:
        """Put the positions of the first k elements in the lower halves of `order`."""
        cdef const uint64_t* wide = <const uint64_t*>values
        cdef idx i
        if self.itemsize == 4:
            number_keys(order, <uint32_t*>values, count, self.kind, <uint32_t>self.flip)
            sort_first(order, count, k)
            return
        # A wider key is sorted by its lower half, and then stably by its upper half.
        number_keys(spare, wide, count, self.kind, self.flip)
        sort_keys(spare, count)
        for i in range(count):
            order[i] = key_of(wide[spare[i] & LOW_HALF], self.kind, self.flip)
            order[i] = order[i] & ~LOW_HALF | <uint64_t>i
        sort_first(order, count, k)
        for i in range(k):
            order[i] = spare[order[i] & LOW_HALF]

    cdef bint sort_alone(self, char* out, const char* values, idx count) noexcept nogil:
        """Sort with no positions, unless a -0.0 or a NaN would lose its own bits."""
        cdef bint is_done
        if self.itemsize == 4:
            sort_by_keys(
                <uint32_t*>out, <uint32_t*>values, count, self.kind,
                <uint32_t>self.flip, &is_done,
            )
        else:
            sort_by_keys(
                <uint64_t*>out, <uint64_t*>values, count, self.kind, self.flip, &is_done
            )
        return is_done

    cdef uint64_t key(self, const char* value) noexcept nogil:
        if self.itemsize == 4:
            return key_of((<uint32_t*>value)[0], self.kind, <uint32_t>self.flip)
        return key_of((<uint64_t*>value)[0], self.kind, self.flip)

    cdef uint64_t limit_for(
        self, idx k, const char* values, idx count, char* spare, idx groups
    ) noexcept nogil:
        """Return a key that k elements reach, and few more: the k-th group's least."""
        if self.itemsize == 4:
            sort_the_least_of_groups(
                <uint32_t*>spare, groups, <uint32_t*>values, count, self.kind,
                <uint32_t>self.flip,
            )
            return (<uint32_t*>spare)[k - 1]
        sort_the_least_of_groups(
            <uint64_t*>spare, groups, <uint64_t*>values, count, self.kind, self.flip
        )
        return (<uint64_t*>spare)[k - 1]

    cdef idx look(
        self, int64_t* found, const char* values, idx* place, idx end, uint64_t limit
    ) noexcept nogil:
        """List up to `LOOK` more positions whose keys are within the limit.

        Return how many, and move `place` past those that have been looked at.
        """
        cdef uint32_t hits
        cdef idx count = 0
        if self.itemsize == 4:
            find_within(
                &hits, <uint32_t*>values, place, end, <uint32_t>limit, self.kind,
                <uint32_t>self.flip,
            )
        else:
            find_within(
                &hits, <uint64_t*>values, place, end, limit, self.kind, self.flip
            )
        while hits:
            found[count] = place[0] + lowest_bit(hits)
            hits, count = hits & hits - 1, count + 1
        place[0] += LOOK
        return count
