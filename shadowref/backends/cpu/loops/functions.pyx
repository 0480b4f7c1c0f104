"""The loops of exp, erf, and the activations that are made of them."""
from libc.math cimport M_SQRT1_2, erf, erfc, log1p

from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport (
    absolute, exponential, hot, idx, real, select, square_root, sr_moderate_exp32
)

from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import ops

cdef extern from "elementary.h" nogil:
    float sr_erf32(float x)
    float sr_tail_ratio32(float x)
    bint sr_all_below(const float* x, idx n, float limit)

cdef enum Code:
    EXP, SIGMOID, SILU, SOFTRELU, ERF, GELU, GELU_TANH, RSQRT

# Below these sizes of x, a function takes exp only of moderate numbers.
cdef enum:
    EXP_LIMIT = 87
    GELU_LIMIT = 13
    GELU_TANH_LIMIT = 9

CODES = {
    ops.exp: EXP, ops.sigmoid: SIGMOID, ops.silu: SILU, ops.softrelu: SOFTRELU,
    ops.erf: ERF, ops.gelu: GELU, ops.gelu_tanh: GELU_TANH, ops.rsqrt: RSQRT,
}


# One element. Constants are typed variables: a bare 1 would make the loop a double's.

cdef inline real exp(real x, bint is_moderate) noexcept nogil:
    return sr_moderate_exp32(<float>x) if is_moderate else exponential(x)


cdef inline real sigmoid(real x, bint is_moderate) noexcept nogil:
    cdef real one = 1, small = exp(-absolute(x), is_moderate)  # never overflows
    return select(x >= 0, one, small) / (one + small)


cdef inline real normal_cdf(real x, bint is_moderate) noexcept nogil:
    cdef real one = 1, half = 0.5, tail
    if real is float:
        tail = sr_tail_ratio32(absolute(x)) * exp(-half * x * x, is_moderate)
        return select(x >= 0, one - tail, tail)
    else:
        return erfc(-x * M_SQRT1_2) / 2


cdef inline real gated(real x, real gate) noexcept nogil:
    """x * gate, but a closed gate gives -0.0 even at -inf."""
    cdef real minus_one = -1
    return select(gate == 0, minus_one, x) * gate


cdef inline real function(Code code, real x, bint is_moderate) noexcept nogil:
    # (1 + tanh u) / 2 is sigmoid(2 u), so these are twice the usual constants.
    cdef real one = 1, linear = 1.5957691216057308, cubic = 0.07135481627260025
    if code == EXP:
        return exp(x, is_moderate)
    if code == SIGMOID:
        return sigmoid(x, is_moderate)
    if code == SILU:
        return gated(x, sigmoid(x, is_moderate))
    if code == GELU:
        return gated(x, normal_cdf(x, is_moderate))
    if code == GELU_TANH:
        return gated(x, sigmoid(x * (linear + cubic * x * x), is_moderate))
    if code == ERF:
        return sr_erf32(<float>x) if real is float else <real>erf(x)
    if code == RSQRT:
        return one / square_root(x)
    return <real>((x if x > 0 else 0) + log1p(exponential(-absolute(x))))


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
    else:
        apply(SOFTRELU, arrays, n, False)
    for i in range(n, count[0]):  # the operand is a scalar
        arrays[1][i] = arrays[1][0]


def own_loop(real _, idx code):
    return make_loop(<void*>function_loop[real], <void*>code)


def loop_for(op, dtype):
    return specialised(own_loop, dtype)(0, CODES[op])
