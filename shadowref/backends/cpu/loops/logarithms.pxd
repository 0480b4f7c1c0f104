# log and log1p of one element, without branches or tables, so that loops vectorise.
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint32_t, uint64_t

from shadowref.backends.cpu.loops.numbers cimport real, select

cdef extern from "simd.h" nogil:
    uint32_t sr_bits32(float x)
    uint64_t sr_bits64(double x)
    float sr_float(uint32_t bits)
    double sr_double(uint64_t bits)


cdef inline real mantissa(real x, real* exponent) noexcept nogil:
    """Split a positive, normal x into m * 2**exponent, with m in [0.707, 1.414)."""
    cdef real one = 1, lowest = 0.7071067811865476
    cdef uint32_t biased32
    cdef uint64_t biased64
    if real is float:
        biased32 = (sr_bits32(x) + sr_bits32(one) - sr_bits32(lowest)) >> 23
        exponent[0] = <int>biased32 - 127
        return sr_float(sr_bits32(x) - ((biased32 - 127) << 23))
    else:
        biased64 = (sr_bits64(x) + sr_bits64(one) - sr_bits64(lowest)) >> 52
        # AVX2 cannot convert a 64-bit integer, but at 2**52 doubles are one apart.
        exponent[0] = sr_double(biased64 | sr_bits64(2.0**52)) - (2.0**52 + 1023)
        return sr_double(sr_bits64(x) - ((biased64 - 1023) << 52))


cdef inline real four_terms(real z, int first) noexcept nogil:
    """2/n + 2z/(n + 2) + ..., from the series of 2 atanh. `first` is a literal n."""
    cdef real a = 2.0 / first, b = 2.0 / (first + 2)
    cdef real c = 2.0 / (first + 4), d = 2.0 / (first + 6)
    return (a + z * b) + z * z * (c + z * d)


cdef inline real logarithm(real x) noexcept nogil:
    """log x = exponent * log 2 + log m, and log m = 2 atanh((m - 1) / (m + 1))."""
    cdef real zero = 0, half = 0.5, one = 1, two = 2, exponent
    # log 2 in two parts: the first is short, so that its multiples are exact.
    cdef real log2_high = 0.693359375, log2_low = -2.1219444005469058e-4
    cdef real shift = 64, scale = 2.0**64, infinity = INFINITY, nan = NAN
    cdef bint is_small = x < one / scale  # scaling makes a denormal normal
    cdef real f = mantissa(x * select(is_small, scale, one), &exponent) - one
    cdef real s = f / (two + f), z = s * s, z4 = z * z * (z * z)
    cdef real series = four_terms(z, 3), half_square = half * f * f
    if real is double:
        series += z4 * (four_terms(z, 11) + z4 * four_terms(z, 19))
    exponent -= select(is_small, shift, zero)
    # f is exact and the rest is a small correction, so its roundings hardly count.
    cdef real correction = s * (half_square + z * series) + exponent * log2_low
    cdef real result = ((correction - half_square) + f) + exponent * log2_high
    result = select(x < infinity, result, x)
    return select(x > zero, result, select(x == zero, -infinity, nan))


cdef inline real log1p(real x) noexcept nogil:
    """log(1 + x), with a term for what rounding 1 + x has lost."""
    cdef real zero = 0, one = 1, rounded = one + x
    cdef real lost = (x - (rounded - one)) / rounded  # NaN at -1 and at infinity
    cdef real result = logarithm(rounded) + select(lost == lost, lost, zero)
    return select(x == zero, x, result)
