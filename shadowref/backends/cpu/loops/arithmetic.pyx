"""The loop behind each op: ours where that is faster or safer, otherwise NumPy's."""
from libc.stdint cimport uint8_t

from shadowref.backends.cpu.loops.loop cimport make_loop, numpy_loop
from shadowref.backends.cpu.loops.numbers cimport (
    absolute, hot, idx, larger, number, or_nan, real, select, smaller
)

from functools import cache

import numpy as np

from shadowref.backends.cpu.loops import comparisons, functions, powers
from shadowref.backends.cpu.loops.working import specialised
from shadowref.core import ops
from shadowref.core.dtypes import is_float

cdef enum Code:
    PLUS, MINUS, MUL, DIV, MAXIMUM, MINIMUM, RELU, RELU_GRAD, RECIPROCAL, NEGATIVE, ABS

ANY_CODES = {
    ops.maximum: MAXIMUM, ops.minimum: MINIMUM, ops.relu: RELU, ops.relu_grad: RELU_GRAD
}
FLOAT_CODES = ANY_CODES | {
    ops.plus: PLUS, ops.minus: MINUS, ops.mul: MUL, ops.div: DIV,
    ops.negation: NEGATIVE, ops.abs: ABS,
}
INTEGER_CODES = ANY_CODES | {ops.reciprocal: RECIPROCAL}
UFUNCS = {op: ufunc for ufunc, op in ops.FROM_NUMPY.items()} | {ops.round: np.rint}


cdef inline number one_op(Code code, number a, number b) noexcept nogil:
    """Constants are typed variables: a bare 1 would make the loop a double's."""
    cdef number zero = 0, one = 1
    if code == PLUS:
        return a + b
    if code == MINUS:
        return a - b
    if code == MUL:
        return a * b
    if code == DIV:
        return a / b
    if code == MAXIMUM:
        return larger(a, b)
    if code == MINIMUM:
        return smaller(a, b)
    if code == RELU:
        return zero if zero > a else a  # keeps NaN
    if code == RELU_GRAD:
        return or_nan(select(a > zero, one, zero), a)
    if number is float or number is double:
        return -a if code == NEGATIVE else absolute(a)
    else:  # An integer's reciprocal truncates to 0, and nothing traps.
        return a if a == one or (a < zero and a == <number>-1) else zero


# Loops. Each is inlined with a literal code, so the tests above cost nothing.

cdef inline void unary(
    Code code, number** arrays, idx n, const idx* steps
) noexcept nogil:
    cdef const number* a = arrays[0]
    cdef number* out = arrays[1]
    cdef number value = one_op(code, a[0], a[0])
    cdef idx i
    if steps[0] == 0:
        for i in range(n):
            out[i] = value
    else:
        for i in range(n):
            out[i] = one_op(code, a[i], a[i])


cdef inline void binary(
    Code code, number** arrays, idx n, const idx* steps
) noexcept nogil:
    cdef const number* a = arrays[0]
    cdef const number* b = arrays[1]
    cdef number* out = arrays[2]
    cdef number a0 = a[0], b0 = b[0]
    cdef idx i
    if steps[0] and steps[1]:
        for i in range(n):
            out[i] = one_op(code, a[i], b[i])
    elif steps[0]:
        for i in range(n):
            out[i] = one_op(code, a[i], b0)
    elif steps[1]:
        for i in range(n):
            out[i] = one_op(code, a0, b[i])
    else:
        a0 = one_op(code, a0, b0)
        for i in range(n):
            out[i] = a0


cdef inline void float_loop(
    Code code, real** arrays, idx n, const idx* steps
) noexcept nogil:
    if code == PLUS:
        binary(PLUS, arrays, n, steps)
    elif code == MINUS:
        binary(MINUS, arrays, n, steps)
    elif code == MUL:
        binary(MUL, arrays, n, steps)
    elif code == DIV:
        binary(DIV, arrays, n, steps)
    elif code == NEGATIVE:
        unary(NEGATIVE, arrays, n, steps)
    else:
        unary(ABS, arrays, n, steps)


cdef hot op_loop(
    number** arrays, const idx* count, const idx* steps, void* extra
) noexcept nogil:
    cdef Code code = <Code><idx>extra
    cdef idx n = count[0]
    if code == RELU:
        unary(RELU, arrays, n, steps)
    elif code == RELU_GRAD:
        unary(RELU_GRAD, arrays, n, steps)
    elif code == MAXIMUM:
        binary(MAXIMUM, arrays, n, steps)
    elif code == MINIMUM:
        binary(MINIMUM, arrays, n, steps)
    elif number is float or number is double:
        float_loop(code, arrays, n, steps)
    else:
        unary(RECIPROCAL, arrays, n, steps)


cdef inline void choose(
    number** arrays, idx n, idx test_step, idx a_step, idx b_step
) noexcept nogil:
    cdef const uint8_t* test = <const uint8_t*>arrays[0]
    cdef const number* a = arrays[1]
    cdef const number* b = arrays[2]
    cdef number* out = arrays[3]
    cdef number yes, no
    cdef idx i
    for i in range(n):
        yes, no = a[i * a_step], b[i * b_step]
        out[i] = select(test[i * test_step] != 0, yes, no)


cdef hot where_loop(
    number** arrays, const idx* n, const idx* steps, void* _
) noexcept nogil:
    if steps[0] and steps[1] and steps[2]:
        choose(arrays, n[0], 1, 1, 1)
    elif steps[0] and steps[1]:
        choose(arrays, n[0], 1, 1, 0)
    elif steps[0] and steps[2]:
        choose(arrays, n[0], 1, 0, 1)
    else:
        choose(arrays, n[0], steps[0], steps[1] != 0, steps[2] != 0)


cdef inline real weight(real** weights, idx place, void* negated) noexcept nogil:
    """`negated` has a bit for each weight whose term is subtracted."""
    return -weights[place][0] if <idx>negated >> place & 1 else weights[place][0]


cdef hot weighted_sum_loop(
    real** arrays, const idx* n, const idx* steps, void* negated
) noexcept nogil:
    """p * a + q * b in one trip, rounded exactly as three loops would round it."""
    cdef real p = weight(arrays, 0, negated), q = weight(arrays, 1, negated)
    cdef const real* a = arrays[2]
    cdef const real* b = arrays[3]
    cdef real* out = arrays[4]
    cdef idx i
    for i in range(n[0]):
        out[i] = p * a[i] + q * b[i]


cdef hot nested_sum_loop(
    real** arrays, const idx* n, const idx* steps, void* negated
) noexcept nogil:
    """p * a + q * (r * b + s * c). With one loop, memory is never left idle."""
    cdef real p = weight(arrays, 0, negated), q = weight(arrays, 1, negated)
    cdef real r = weight(arrays, 2, negated), s = weight(arrays, 3, negated)
    cdef const real* a = arrays[4]
    cdef const real* b = arrays[5]
    cdef const real* c = arrays[6]
    cdef real* out = arrays[7]
    cdef idx i
    for i in range(n[0]):
        out[i] = p * a[i] + q * (r * b[i] + s * c[i])


cdef hot affine_loop(
    real** arrays, const idx* n, const idx* steps, void* _
) noexcept nogil:
    """(x - centre) * scale + shift: a norm's last step.

    The last three are all scalars, or all arrays.
    """
    cdef const real* x = arrays[0]
    cdef real centre = arrays[1][0], scale = arrays[2][0], shift = arrays[3][0]
    cdef real* out = arrays[4]
    cdef idx i
    cdef const real* centres = arrays[1]
    cdef const real* scales = arrays[2]
    cdef const real* shifts = arrays[3]
    if steps[1]:
        for i in range(n[0]):
            out[i] = (x[i] - centres[i]) * scales[i] + shifts[i]
    else:
        for i in range(n[0]):
            out[i] = (x[i] - centre) * scale + shift


# Choosing a loop

def own_loops(number _, idx code):
    return (
        make_loop(<void*>op_loop[number], <void*>code),
        make_loop(<void*>where_loop[number]),
    )


@cache
def loop_for(op, dtypes):
    dtype = dtypes[-1]
    if op is ops.where:
        return specialised(own_loops, dtype)(0, 0)[1]
    if op is ops.power:
        return powers.loop_for(dtype)
    if op in functions.CODES:
        return functions.loop_for(op, dtype)
    if op in comparisons.CODES and dtypes[0] == dtypes[1] != bool:
        return comparisons.loop_for(op, dtypes[0])
    code = (FLOAT_CODES if is_float(dtype) else INTEGER_CODES).get(op)
    if code is None:
        return numpy_loop(UFUNCS[op], dtypes)
    return specialised(own_loops, dtype)(0, code)[0]


def sum_loop_for(dtype, negated):
    """Return the loop of a weighted sum. `negated` has a bool for each weight."""
    cdef void* loops[4]
    loops[:] = [
        <void*>weighted_sum_loop[float], <void*>weighted_sum_loop[double],
        <void*>nested_sum_loop[float], <void*>nested_sum_loop[double],
    ]
    cdef int which = 2 * (len(negated) > 2) + (dtype.itemsize == 8)
    cdef idx bits = sum([flag << place for place, flag in enumerate(negated)])
    return make_loop(loops[which], <void*>bits)


@cache
def affine_loop_for(dtype):
    if dtype.itemsize == 8:
        return make_loop(<void*>affine_loop[double])
    return make_loop(<void*>affine_loop[float])
