"""Casts to and from the formats of 8 and 4 bits. Their elements are called *codes*.

A float's code is a float32 with fewer bits in each field. So converting is shifting,
and changing the exponent's *bias*. Only the ends of the range need more thought.
"""
from libc.stdint cimport uint8_t

from shadowref.backends.cpu.loops.casts cimport repeat_if_scalar
from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport hot, idx, real, select

from functools import cache

import numpy as np

from shadowref.core import dtypes

cdef extern from "simd.h" nogil:
    float sr_float(uint32_t bits)
    uint32_t sr_bits32(float x)
    float sr_double_to_odd(double x)

cdef enum:
    FRACTION_BITS = 23      # of a float32
    SIZE_BITS = 0x7fffffff
    INFINITE = 0x7f800000
    QUIET_NAN = 0x7fc00000
    NO_EXPONENT = 0xff      # the NaN of float8_e8m0fnu


cdef Format format_of(dtype) except *:
    cdef Format f
    bits, is_signed = 4 if dtype in dtypes.FOUR_BITS else 8, dtypes.kind(dtype) == "i"
    f.is_float, f.sign = dtypes.is_float(dtype), 2 ** (bits - 1)
    f.size_mask, f.flip, f.offset = f.sign - 1, f.sign * is_signed, f.sign * is_signed
    f.values[:] = np.arange(16, dtype=np.uint8).view(dtype).astype(np.float32).tolist()
    if f.is_float:
        form = dtypes.float_format(dtype)
        f.dropped, f.smallest_normal = 24 - form.bits, form.smallest_normal
        f.rebias = sr_bits32(f.smallest_normal) - (1 << FRACTION_BITS)
        f.special_mask, f.special_code, f.special_bits = SPECIALS[dtype.name]
    return f


SPECIALS = {
    "float8_e4m3fn": (0x7f, 0x7f, INFINITE),
    "float8_e5m2": (0x7c, 0x7c, INFINITE),
    "float8_e4m3fnuz": (0xff, 0x80, QUIET_NAN),  # the code that would be -0.0
    "float8_e5m2fnuz": (0xff, 0x80, QUIET_NAN),
    "float4_e2m1fn": (0, 1, 0),
}


cdef class Coding:
    """A float format, and the codes that its special values get."""
    cdef Format f
    cdef uint32_t largest
    #: Of -0.0, of too large a number, and of NaN, each as positive and as negative.
    cdef uint32_t zero[2]
    cdef uint32_t overflow[2]
    cdef uint32_t nan[2]

    def __init__(self, dtype):
        def codes(value):
            both = dtypes.cast_array(np.float32([value, -value]), dtype)
            return both.view(np.uint8).tolist()

        self.f, self.largest = format_of(dtype), codes(dtypes.normal_range(dtype)[1])[0]
        self.zero[:], self.overflow[:] = codes(0.0), codes(np.inf)
        self.nan[:] = codes(np.nan)


cdef inline uint32_t pick(bint condition, uint32_t a, uint32_t b) noexcept nogil:
    return b ^ (a ^ b) & -<uint32_t>condition


cdef inline float as_float(real x) noexcept nogil:
    """Return a float32 that rounds to a code as `x` would."""
    if real is float:
        return x
    else:
        return sr_double_to_odd(x)


cdef hot decode(float* out, const uint8_t* src, idx n, Format f) noexcept nogil:
    cdef float normal, size
    cdef uint32_t code, bits
    cdef idx i
    for i in range(n):
        code = src[i]
        normal = sr_float(((code & f.size_mask) << f.dropped) + f.rebias)
        # A subnormal code has no leading 1, so that is taken away again.
        size = normal + normal - f.smallest_normal
        bits = sr_bits32(select(normal < f.smallest_normal, size, normal))
        bits |= pick(code & f.special_mask == f.special_code, f.special_bits, 0)
        out[i] = sr_float(bits | <uint32_t>(code >= f.sign) << 31)


cdef hot encode(uint8_t* out, const real* src, idx n, Coding coding) noexcept nogil:
    cdef Format f = coding.f
    # Beside this number a float32's last bit is worth the smallest code, so adding it
    # rounds a subnormal.
    cdef float magic = f.smallest_normal * <float>(1 << f.dropped)
    cdef uint32_t below_half = (1 << f.dropped - 1) - 1, largest = coding.largest
    cdef uint32_t zero = coding.zero[1], bits, size, code, tiny, sign
    cdef uint32_t over = coding.overflow[0], under = coding.overflow[1]
    cdef uint32_t nan = coding.nan[0], negative_nan = coding.nan[1]
    cdef idx i
    for i in range(n):
        bits = sr_bits32(as_float(src[i]))
        size, sign = bits & SIZE_BITS, bits >> 31
        code = (size - f.rebias + below_half + (size >> f.dropped & 1)) >> f.dropped
        tiny = sr_bits32(sr_float(size) + magic) - sr_bits32(magic)
        code = pick(size < sr_bits32(f.smallest_normal), tiny, code)
        bits = code | pick(sign, pick(code == 0, zero, f.sign), 0)
        bits = pick(code > largest, pick(sign, under, over), bits)
        out[i] = pick(size > INFINITE, pick(sign, negative_nan, nan), bits)


cdef hot decode_exponents(float* out, const uint8_t* src, idx n) noexcept nogil:
    cdef uint32_t code, half = 1 << FRACTION_BITS - 1
    cdef idx i
    for i in range(n):
        code = src[i]
        out[i] = sr_float(
            code << FRACTION_BITS | pick((code == 0) | (code == NO_EXPONENT), half, 0)
        )


cdef hot encode_exponents(uint8_t* out, const real* src, idx n) noexcept nogil:
    """A tie goes up. The lowest code, 2**-127, is a subnormal float32."""
    cdef uint32_t bits, code, half = 1 << FRACTION_BITS - 1
    cdef idx i
    for i in range(n):
        bits = sr_bits32(as_float(src[i]))
        code = pick(bits < half + half // 2, 0, (bits + half) >> FRACTION_BITS)
        out[i] = pick(bits - 1 >= <uint32_t>INFINITE - 1, NO_EXPONENT, code)


cdef void decoding_loop(
    char** arrays, const idx* n, const idx* steps, void* coding
) noexcept nogil:
    cdef idx count = n[0] if steps[0] else 1
    if coding:
        decode(<float*>arrays[1], <uint8_t*>arrays[0], count, (<Coding>coding).f)
    else:
        decode_exponents(<float*>arrays[1], <uint8_t*>arrays[0], count)
    repeat_if_scalar(arrays[1], n[0], steps)


cdef void encoding_loop(
    real** arrays, const idx* n, const idx* steps, void* coding
) noexcept nogil:
    cdef idx count = n[0] if steps[0] else 1
    if coding:
        encode(<uint8_t*>arrays[1], arrays[0], count, <Coding>coding)
    else:
        encode_exponents(<uint8_t*>arrays[1], arrays[0], count)
    repeat_if_scalar(<char*>arrays[1], n[0], steps)


cdef hot low_half_loop(
    uint8_t** arrays, const idx* n, const idx* steps, void* sign
) noexcept nogil:
    """Keep 4 bits of each byte. If given their sign bit, copy it to the other 4."""
    cdef const uint8_t* src = arrays[0]
    cdef uint8_t* out = arrays[1]
    cdef uint8_t flip = <size_t>sign
    cdef idx i
    for i in range(n[0] if steps[0] else 1):
        out[i] = (src[i] & 15 ^ flip) - flip
    repeat_if_scalar(<char*>out, n[0], steps)


@cache
def loop_for(source, target):
    """Return the loop between codes and their working dtype, or from float64."""
    codes = source if dtypes.is_code(source) else target
    if not dtypes.is_float(codes):
        return make_loop(<void*>low_half_loop, <void*><size_t>(8 * (source == "int4")))
    coding = None if codes == dtypes.EXPONENTS else Coding(codes)
    cdef void* extra = NULL if coding is None else <void*>coding
    if codes is source:
        return make_loop(<void*>decoding_loop, extra, coding)
    if source == np.float32:
        return make_loop(<void*>encoding_loop[float], extra, coding)
    return make_loop(<void*>encoding_loop[double], extra, coding)
