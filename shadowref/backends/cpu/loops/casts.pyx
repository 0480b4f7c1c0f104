"""Converting elements to another dtype, as `tcast` defines it."""
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport hot, idx, integer, number, real

from functools import cache

from shadowref.backends.cpu.loops.working import specialised
from shadowref.core.dtypes import NAMES, accumulator

cdef extern from "simd.h" nogil:
    float sr_from_half(uint16_t bits)
    uint16_t sr_to_half(float x)
    float sr_from_bfloat(uint16_t bits)
    uint16_t sr_to_bfloat(float x)
    uint32_t sr_as_bfloat(float x)
    float sr_float(uint32_t bits)
    float sr_double_to_odd(double x)
    float sr_integer_to_odd(uint64_t n)

cdef extern from "f16c.h" nogil:
    idx sr_widen_halves(float* out, const uint16_t* src, idx n)
    idx sr_narrow_halves(uint16_t* out, const float* src, idx n)

cdef enum Target:   # in the order of dtypes.NAMES
    BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    HALF, FLOAT, DOUBLE, BFLOAT


cdef inline void to_integer(integer* out, const number* src, idx n) noexcept nogil:
    cdef bint is_signed = <integer>-1 < 0
    cdef integer highest = <uint64_t>-1 >> (64 - 8 * sizeof(integer) + is_signed)
    cdef integer lowest = ~highest
    cdef idx i
    for i in range(n):
        if number is float or number is double:
            # C leaves a float that is out of range undefined, so saturate.
            if src[i] >= <number>highest:
                out[i] = highest
            elif src[i] > <number>lowest:
                out[i] = <integer>src[i]
            else:
                out[i] = lowest if src[i] == src[i] else 0
        else:
            out[i] = <integer>src[i]


cdef inline void to_real(real* out, const number* src, idx n) noexcept nogil:
    cdef idx i
    for i in range(n):
        out[i] = <real>src[i]


cdef inline void to_bool(uint8_t* out, const number* src, idx n) noexcept nogil:
    cdef idx i
    cdef number zero = 0
    for i in range(n):
        out[i] = src[i] != zero


cdef inline float before_narrowing(number x) noexcept nogil:
    """Return a float that rounds to 16 bits as `x` would."""
    if number is uint64_t:
        return sr_integer_to_odd(x)
    elif number is int64_t:
        return -sr_integer_to_odd(-<uint64_t>x) if x < 0 else sr_integer_to_odd(x)
    elif number is double or number is int32_t or number is uint32_t:
        return sr_double_to_odd(x)
    else:
        return x


cdef inline void to_half(uint16_t* out, const number* src, idx n) noexcept nogil:
    cdef idx i, done = sr_narrow_halves(out, <float*>src, n) if number is float else 0
    for i in range(done, n):
        if number is double:
            out[i] = sr_to_half(sr_double_to_odd(src[i]))
        else:  # an integer that a float would round is infinite here anyway
            out[i] = sr_to_half(<float>src[i])


cdef inline void to_bfloat(uint16_t* out, const number* src, idx n) noexcept nogil:
    cdef idx i
    cdef number x
    for i in range(n):
        x = src[i]
        out[i] = sr_to_bfloat(before_narrowing(x))


cdef hot convert(void* out, const number* src, idx n, Target target) noexcept nogil:
    if target == FLOAT:
        to_real(<float*>out, src, n)
    elif target == DOUBLE:
        to_real(<double*>out, src, n)
    elif target == HALF:
        to_half(<uint16_t*>out, src, n)
    elif target == BFLOAT:
        to_bfloat(<uint16_t*>out, src, n)
    elif target == BOOL:
        to_bool(<uint8_t*>out, src, n)
    elif target == INT8:
        to_integer(<int8_t*>out, src, n)
    elif target == INT16:
        to_integer(<int16_t*>out, src, n)
    elif target == INT32:
        to_integer(<int32_t*>out, src, n)
    elif target == INT64:
        to_integer(<int64_t*>out, src, n)
    elif target == UINT8:
        to_integer(<uint8_t*>out, src, n)
    elif target == UINT16:
        to_integer(<uint16_t*>out, src, n)
    elif target == UINT32:
        to_integer(<uint32_t*>out, src, n)
    else:
        to_integer(<uint64_t*>out, src, n)


cdef void cast_loop(
    number** arrays, const idx* n, const idx* steps, void* target
) noexcept nogil:
    convert(<void*>arrays[1], arrays[0], n[0] if steps[0] else 1, <Target><idx>target)
    repeat_if_scalar(<char*>arrays[1], n[0], steps)


cdef hot widen_loop(
    char** arrays, const idx* n, const idx* steps, void* source
) noexcept nogil:
    cdef const uint16_t* src = <const uint16_t*>arrays[0]
    cdef float* out = <float*>arrays[1]
    cdef idx i, count = n[0] if steps[0] else 1
    if <idx>source == HALF:
        for i in range(sr_widen_halves(out, src, count), count):
            out[i] = sr_from_half(src[i])
    else:
        for i in range(count):
            out[i] = sr_from_bfloat(src[i])
    repeat_if_scalar(arrays[1], n[0], steps)


cdef hot round_loop(
    float** arrays, const idx* n, const idx* steps, void* _
) noexcept nogil:
    """To bfloat16 and back, as between two ops. In 32 bits, that takes no shuffle."""
    cdef const float* src = arrays[0]
    cdef float* out = arrays[1]
    cdef idx i
    for i in range(n[0] if steps[0] else 1):
        out[i] = sr_float(sr_as_bfloat(src[i]))
    repeat_if_scalar(<char*>out, n[0], steps)


ROUND_TO_BFLOAT = make_loop(<void*>round_loop)


def loop_from(number _, idx target):
    return make_loop(<void*>cast_loop[number], <void*>target)


@cache
def loop_for(source, target):
    """Return the loop of one cast. A 16-bit float goes only to float32."""
    if accumulator(source) != source:
        return make_loop(<void*>widen_loop, <void*><idx>NAMES.index(source.name))
    return specialised(loop_from, source)(0, NAMES.index(target.name))
