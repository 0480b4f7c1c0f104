"""The loop of `x ** y`. `plain_power` is always right; the rest is for speed."""
from libc.math cimport INFINITY, pow
from libc.stdint cimport uint64_t

from shadowref.backends.cpu.loops.loop cimport Loop, make_loop, numpy_loop
from shadowref.backends.cpu.loops.numbers cimport (
    hot, idx, integer, number, real, select, square_root
)

import numpy as np

from shadowref.backends.cpu.loops.working import specialised

cdef extern from "elementary.h" nogil:
    float sr_positive_pow32(float x, float y)


cdef inline integer integer_power(integer x, integer y) noexcept nogil:
    """Powers by squaring. A negative one truncates to 0, where NumPy would raise."""
    cdef uint64_t result = 1, base = x, exponent = y
    if y < 0:
        if x != 1 and not (x < 0 and x == <integer>-1):
            return 0
        return x if y & 1 else 1
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return <integer>result


cdef inline void plain_power(
    number** arrays, idx n, idx x_step, idx y_step
) noexcept nogil:
    cdef number x, y
    cdef idx i
    for i in range(n):
        x, y = arrays[0][i * x_step], arrays[1][i * y_step]
        if number is float or number is double:
            arrays[2][i] = <number>pow(x, y)
        else:
            arrays[2][i] = integer_power(x, y)


# The commonest exponents. Each is inlined as a literal, and then the loop vectorises.

cdef inline void by_products(
    number* out, const number* x, idx n, int exponent
) noexcept nogil:
    cdef number one = 1, base, result
    cdef idx i, _
    for i in range(n):
        result = base = one / x[i] if exponent < 0 else x[i]
        for _ in range(1, abs(exponent)):
            result *= base
        out[i] = result


cdef inline void by_root(real* out, const real* x, idx n, bint invert) noexcept nogil:
    """Unlike sqrt, pow takes -0.0 to 0.0 and -inf to inf."""
    cdef real zero = 0, one = 1, infinity = INFINITY, root
    cdef idx i
    for i in range(n):
        root = square_root(select(x[i] == -infinity, infinity, x[i] + zero))
        out[i] = one / root if invert else root


cdef inline bint common_power(
    number* out, const number* x, idx n, number y
) noexcept nogil:
    """Return whether `y` is one of them."""
    if y == 2:
        by_products(out, x, n, 2)
    elif y == 3:
        by_products(out, x, n, 3)
    elif y == 4:
        by_products(out, x, n, 4)
    elif y == 1:
        by_products(out, x, n, 1)
    elif number is float or number is double:
        if y == 0.5:
            by_root(out, x, n, False)
        elif y == -0.5:
            by_root(out, x, n, True)
        elif y == -1:
            by_products(out, x, n, -1)
        elif y == -2:
            by_products(out, x, n, -2)
        else:
            return False
    else:
        return False
    return True


# float32 with none of pow's special cases in the block

cdef inline bint all_finite_above(const float* x, idx n, float low) noexcept nogil:
    cdef int inside = 1
    cdef float infinity = INFINITY
    cdef idx i
    for i in range(n):
        inside &= (x[i] > low) & (x[i] < infinity)
    return inside


cdef inline bint positive_power(
    float** arrays, idx n, idx x_step, idx y_step
) noexcept nogil:
    """Return whether the block is such a one."""
    cdef const float* x = arrays[0]
    cdef const float* y = arrays[1]
    cdef float* out = arrays[2]
    cdef float x0 = x[0], y0 = y[0]  # or the compiler fears that `out` overwrites them
    cdef idx i
    if not all_finite_above(x, n if x_step else 1, 0):
        return False
    if not all_finite_above(y, n if y_step else 1, -INFINITY):
        return False
    for i in range(n):
        out[i] = sr_positive_pow32(x[i] if x_step else x0, y[i] if y_step else y0)
    return True


cdef inline void power(
    number** arrays, idx n, idx x_step, idx y_step, void* numpys
) noexcept nogil:
    cdef idx steps[3]
    if number is double:  # with AVX-512, NumPy's is four times as fast as C's
        steps[:] = [x_step * sizeof(double), y_step * sizeof(double), sizeof(double)]
        (<Loop>numpys).function(<char**>arrays, &n, steps, (<Loop>numpys).extra)
    elif not (number is float and positive_power(<float**>arrays, n, x_step, y_step)):
        plain_power(arrays, n, x_step, y_step)


cdef hot power_loop(
    number** arrays, const idx* n, const idx* steps, void* numpys
) noexcept nogil:
    if steps[0] and steps[1]:
        power(arrays, n[0], 1, 1, numpys)
    elif steps[1]:
        power(arrays, n[0], 0, 1, numpys)
    elif not steps[0]:
        plain_power(arrays, n[0], 0, 0)
    elif not common_power(arrays[2], arrays[0], n[0], arrays[1][0]):
        power(arrays, n[0], 1, 0, numpys)


def own_loop(number _):
    numpys = numpy_loop(np.power, (np.dtype(np.float64),) * 3)
    return make_loop(<void*>power_loop[number], <void*>numpys, numpys)


def loop_for(dtype):
    return specialised(own_loop, dtype)(0)
