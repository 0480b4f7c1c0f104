"""One loop over whole complex numbers, with each formula inlined into its own copy."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport hot, idx, larger
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.core.dtypes import accumulator, is_float
from shadowref.expr.maps.complex.reference import FORMULAS

ctypedef fused part:    # narrower integers are widened, and wrap when cast back
    float
    double
    int64_t

cdef enum Formula:      # in the order of FORMULAS
    MUL_CC, MUL_CR, MUL_RC, DIV_CC, DIV_CR, DIV_RC
    CONJ, EXCHANGE, PAD_IMAG, TO_REAL, ABS_SQUARE, SUM_PARTS


cdef inline part over(part a, part b) noexcept nogil:
    if part is int64_t:
        return 0  # uncounted: integers are divided as float64
    else:
        return a / b


cdef inline void divide(part* out, part a, part b, part c, part d) noexcept nogil:
    cdef part scale = larger(larger(c, <part>-c), larger(d, <part>-d))
    c, d = over(c, scale), over(d, scale)
    cdef part norm = c * c + d * d
    out[0] = over(over(<part>(a * c + b * d), norm), scale)
    out[1] = over(over(<part>(b * c - a * d), norm), scale)


cdef inline void each(
    Formula formula, part* out, const part* x, const part* y, idx count
) noexcept nogil:
    cdef idx i, re, im
    cdef part zero = 0
    for i in range(count):
        re, im = 2 * i, 2 * i + 1
        if formula == MUL_CC:
            out[re], out[im] = (
                x[re] * y[re] - x[im] * y[im], x[re] * y[im] + x[im] * y[re]
            )
        elif formula == MUL_CR:
            out[re], out[im] = x[re] * y[i], x[im] * y[i]
        elif formula == DIV_CC:
            divide(out + re, x[re], x[im], y[re], y[im])
        elif formula == DIV_CR:
            out[re], out[im] = over(x[re], y[i]), over(x[im], y[i])
        elif formula == DIV_RC:
            divide(out + re, x[i], zero, y[re], y[im])
        elif formula == CONJ:
            out[re], out[im] = x[re], -x[im]
        elif formula == EXCHANGE:
            out[re], out[im] = x[im], x[re]
        elif formula == PAD_IMAG:
            out[re], out[im] = x[i], zero
        elif formula == TO_REAL:
            out[i] = x[re]
        elif formula == ABS_SQUARE:
            out[i] = x[re] * x[re] + x[im] * x[im]
        else:
            out[i] = x[re] + x[im]


cdef hot run(
    Formula formula, part* out, const part* x, const part* y, idx count
) noexcept nogil:
    if formula == MUL_CC:
        each(MUL_CC, out, x, y, count)
    elif formula == MUL_CR:
        each(MUL_CR, out, x, y, count)
    elif formula == MUL_RC:
        each(MUL_CR, out, y, x, count)
    elif formula == DIV_CC:
        each(DIV_CC, out, x, y, count)
    elif formula == DIV_CR:
        each(DIV_CR, out, x, y, count)
    elif formula == DIV_RC:
        each(DIV_RC, out, x, y, count)
    elif formula == CONJ:
        each(CONJ, out, x, y, count)
    elif formula == EXCHANGE:
        each(EXCHANGE, out, x, y, count)
    elif formula == PAD_IMAG:
        each(PAD_IMAG, out, x, y, count)
    elif formula == TO_REAL:
        each(TO_REAL, out, x, y, count)
    elif formula == ABS_SQUARE:
        each(ABS_SQUARE, out, x, y, count)
    else:
        each(SUM_PARTS, out, x, y, count)


cdef class ComplexMap(Blocks):
    """A matrix with one number in each row, so one or two columns."""
    cdef Plan lhs, rhs
    cdef Formula formula
    cdef idx lhs_parts, rhs_parts, slot
    cdef bint is_float

    def __init__(self, node, Plan lhs, Plan rhs=None):
        self.lhs, self.rhs = lhs, rhs
        self.lhs_parts, self.rhs_parts = node._operand_parts[0], node._operand_parts[-1]
        self.formula = <Formula><int>list(FORMULAS).index(node.function)
        self.is_float = is_float(lhs.dtype)
        self.slot = scratch_bytes(2 * sizes.block, lhs.itemsize)
        rhs = lhs if rhs is None else rhs
        self.setup(
            lhs.dtype, node.size, node._cost() + lhs.cost + rhs.cost,
            2 * self.slot + max(lhs.scratch, rhs.scratch),
        )
        self.cut(node._result_parts, node.size // node._result_parts, sizes.block)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef idx n = block.rows
        cdef char* rest = scratch + 2 * self.slot
        cdef const char* x = self.lhs.read(
            block.row * self.lhs_parts, n * self.lhs_parts, scratch, rest
        )
        cdef const char* y = x
        cdef int64_t whole[2]   # for a span that ends in the middle of a number
        cdef char* result = out if block.columns == self.width else <char*>whole
        if self.rhs is not None:
            y = self.rhs.read(
                block.row * self.rhs_parts, n * self.rhs_parts,
                scratch + self.slot, rest,
            )
        if not self.is_float:
            run(self.formula, <int64_t*>result, <int64_t*>x, <int64_t*>y, n)
        elif self.itemsize == 4:
            run(self.formula, <float*>result, <float*>x, <float*>y, n)
        else:
            run(self.formula, <double*>result, <double*>x, <double*>y, n)
        if result != out:
            memcpy(out, result + block.column * self.itemsize, self.itemsize)


def plan(node, *operands):
    working = accumulator(node.dtype) if is_float(node.dtype) else np.int64
    return cast(ComplexMap(node, *[cast(x, working) for x in operands]), node.dtype)
