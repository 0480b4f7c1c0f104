"""The loops of exp, log, tanh, erf, and the activations that are made of them."""
from libc.math cimport M_SQRT1_2, erf, erfc
from libc.stdint cimport uint32_t

from shadowref.backends.cpu.loops.logarithms cimport log1p, logarithm
from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport (
    EXP_LIMIT, absolute, exponential, hot, idx, real, select, square_root, sr_all_below,
    sr_moderate_exp32, with_sign_of
)

from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import ops

cdef extern from "elementary.h" nogil:
    float sr_erf32(float x)
    float sr_tail_ratio32(float x)
    uint32_t sr_bits32(float x)
    float sr_float(uint32_t bits)

cdef enum Code:
    EXP, SIGMOID, SILU, SOFTRELU, ERF, GELU, GELU_TANH, RSQRT, LOG, LOG1P, TANH

# Below these sizes of x, a function takes exp only of moderate numbers.
cdef enum:
    GELU_LIMIT = 13
    GELU_TANH_LIMIT = 9

cdef enum:
    HIGH_HALF = 0x7ffff000  # of a positive float32: its first 12 significant bits

CODES = {
    ops.exp: EXP, ops.sigmoid: SIGMOID, ops.silu: SILU, ops.softrelu: SOFTRELU,
    ops.erf: ERF, ops.gelu: GELU, ops.gelu_tanh: GELU_TANH, ops.rsqrt: RSQRT,
    ops.log: LOG, ops.log1p: LOG1P, ops.tanh: TANH,
}


# One element. Constants are typed variables: a bare 1 would make the loop a double's.

cdef inline real exp(real x, bint is_moderate) noexcept nogil:
    return sr_moderate_exp32(<float>x) if is_moderate else exponential(x)


cdef inline real sigmoid(real x, bint is_moderate) noexcept nogil:
    cdef real one = 1, small = exp(-absolute(x), is_moderate)  # never overflows
    return select(x >= 0, one, small) / (one + small)


cdef inline real tanh(real x) noexcept nogil:
    """1 - 2 / (exp(2 x) + 1). Near 0 that would cancel, so a fraction takes over."""
    cdef real one = 1, two = 2, crossover = 0.625, saturated = 20
    cdef real size = select(absolute(x) > saturated, saturated, absolute(x))
    cdef real s = size * size
    # x / (1 + s / (3 + s / (5 + ... s / 15))), multiplied out as x - above / below.
    cdef real a0 = 675675, a1 = 45045, a2 = 594
    cdef real b0 = 2027025, b1 = 945945, b2 = 51975, b3 = 630
    cdef real above = size * s * (a0 + s * (a1 + s * (a2 + s)))
    cdef real below = b0 + s * (b1 + s * (b2 + s * (b3 + s)))
    cdef bint is_near = size < crossover
    above = select(is_near, above, two)  # both forms share one division
    below = select(is_near, below, exp(two * size, real is float) + one)
    return with_sign_of(select(is_near, size, one) - above / below, x)


cdef inline real gated(real x, real gate) noexcept nogil:
    """x * gate, but a closed gate gives -0.0 even at -inf."""
    cdef real minus_one = -1
    return select(gate == 0, minus_one, x) * gate


cdef inline float gelu32(float x, bint is_moderate) noexcept nogil:
    """exp(-x * x / 2) magnifies the rounding of x * x, so what it lost is put back."""
    cdef float one = 1, half = 0.5, largest = 16  # past which the tail underflows
    cdef float size = select(absolute(x) > largest, largest, absolute(x))
    cdef float square = size * size
    cdef float high = sr_float(sr_bits32(size) & HIGH_HALF)  # whose square is exact
    cdef float lost = (high * high - square) + (size - high) * (size + high)
    cdef float tail = size * sr_tail_ratio32(size) * (one - half * lost)
    tail *= exp(-half * square, is_moderate)
    return with_sign_of(select(x > 0, x - tail, tail), x)


cdef inline real function(Code code, real x, bint is_moderate) noexcept nogil:
    cdef real zero = 0, one = 1
    # (1 + tanh u) / 2 is sigmoid(2 u), so these are twice the usual constants.
    cdef real linear = 1.5957691216057308, cubic = 0.07135481627260025
    if code == EXP:
        return exp(x, is_moderate)
    if code == SIGMOID:
        return sigmoid(x, is_moderate)
    if code == SILU:
        return gated(x, sigmoid(x, is_moderate))
    if code == GELU:
        if real is float:
            return gelu32(x, is_moderate)
        else:
            return gated(x, erfc(-x * M_SQRT1_2) / 2)
    if code == GELU_TANH:
        return gated(x, sigmoid(x * (linear + cubic * x * x), is_moderate))
    if code == ERF:
        return sr_erf32(<float>x) if real is float else <real>erf(x)
    if code == RSQRT:
        return one / square_root(x)
    if code == LOG:
        return logarithm(x)
    if code == LOG1P:
        return log1p(x)
    if code == TANH:
        return tanh(x)
    return select(x > 0, x, zero) + log1p(exp(-absolute(x), is_moderate))


cdef inline void apply(
    Code code, real** arrays, idx n, bint is_moderate
) noexcept nogil:
    """This is inlined with literal arguments, so the tests above cost nothing."""
    cdef const real* x = arrays[0]
    cdef real* out = arrays[1]
    cdef idx i
    for i in range(n):
        out[i] = function(code, x[i], is_moderate)


cdef inline void apply_with_exp(
    Code code, real** arrays, idx n, float limit
) noexcept nogil:
    """In most blocks, exp can skip its care for overflow and denormals."""
    if real is float and sr_all_below(<float*>arrays[0], n, limit):
        apply(code, arrays, n, True)
    else:
        apply(code, arrays, n, False)


cdef hot function_loop(
    real** arrays, const idx* count, const idx* steps, void* extra
) noexcept nogil:
    cdef Code code = <Code><idx>extra
    cdef idx i, n = count[0] if steps[0] else 1
    if code == EXP:
        apply_with_exp(EXP, arrays, n, EXP_LIMIT)
    elif code == SIGMOID:
        apply_with_exp(SIGMOID, arrays, n, EXP_LIMIT)
    elif code == SILU:
        apply_with_exp(SILU, arrays, n, EXP_LIMIT)
    elif code == GELU:
        apply_with_exp(GELU, arrays, n, GELU_LIMIT)
    elif code == GELU_TANH:
        apply_with_exp(GELU_TANH, arrays, n, GELU_TANH_LIMIT)
    elif code == ERF:
        apply(ERF, arrays, n, False)
    elif code == RSQRT:
        apply(RSQRT, arrays, n, False)
    elif code == LOG:
        apply(LOG, arrays, n, False)
    elif code == LOG1P:
        apply(LOG1P, arrays, n, False)
    elif code == TANH:
        apply(TANH, arrays, n, False)
    else:
        apply_with_exp(SOFTRELU, arrays, n, EXP_LIMIT)
    for i in range(n, count[0]):  # the operand is a scalar
        arrays[1][i] = arrays[1][0]


def own_loop(real _, idx code):
    return make_loop(<void*>function_loop[real], <void*>code)


def loop_for(op, dtype):
    return specialised(own_loop, dtype)(0, CODES[op])
