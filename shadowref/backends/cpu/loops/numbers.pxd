# The element types that kernels are compiled for, and arithmetic on one element.
# A 16-bit float is widened to float32 first, and bool travels as uint8.
from libc.math cimport copysign, copysignf, fabs, fabsf, sqrt, sqrtf
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

ctypedef ptrdiff_t idx

ctypedef fused real:
    float
    double

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

cdef extern from "elementary.h" nogil:
    # As a return type: compile this function once per instruction set.
    ctypedef void hot "SR_HOT void"
    # And this: copy the function into each caller, however large it is.
    ctypedef void flat "inline __attribute__((always_inline)) void"
    void __builtin_prefetch(const void* address)    # harmless at any address
    float sr_select32(bint condition, float a, float b)
    double sr_select64(bint condition, double a, double b)
    float sr_taint32(float x, float other)
    double sr_taint64(double x, double other)
    float sr_exp32(float x)
    double sr_exp64(double x)
    float sr_moderate_exp32(float x)
    bint sr_all_below(const float* x, idx n, float limit)

cdef enum:
    EXP_LIMIT = 87  # `sr_moderate_exp32` is right for smaller sizes than this


cdef inline idx magnitude(idx n) noexcept nogil:
    return n if n >= 0 else -n


cdef inline number select(bint condition, number a, number b) noexcept nogil:
    if number is float:
        return sr_select32(condition, a, b)
    elif number is double:
        return sr_select64(condition, a, b)
    else:
        return a if condition else b


cdef inline number or_nan(number x, number other) noexcept nogil:
    if number is float:
        return sr_taint32(x, other)
    elif number is double:
        return sr_taint64(x, other)
    else:
        return x


# The comparison is one instruction, and passes on a NaN in b but not one in a.
cdef inline number larger(number a, number b) noexcept nogil:
    return or_nan(<number>(a if a > b else b), a)


cdef inline number smaller(number a, number b) noexcept nogil:
    return or_nan(<number>(a if a < b else b), a)


cdef inline real exponential(real x) noexcept nogil:
    if real is float:
        return sr_exp32(x)
    else:
        return sr_exp64(x)


cdef inline real absolute(real x) noexcept nogil:
    if real is float:
        return fabsf(x)
    else:
        return fabs(x)


cdef inline real with_sign_of(real x, real other) noexcept nogil:
    if real is float:
        return copysignf(x, other)
    else:
        return copysign(x, other)


cdef inline real square_root(real x) noexcept nogil:
    if real is float:
        return sqrtf(x)
    else:
        return sqrt(x)
