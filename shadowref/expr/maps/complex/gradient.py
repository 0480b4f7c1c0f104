"""A complex factor gets the gradient times the conjugate of the derivative."""

from collections.abc import Callable

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator
from shadowref.expr.maps.complex.reference import (
    ComplexExp,
    complex_div_cc,
    complex_div_cr,
    complex_div_rc,
    complex_exchange,
    complex_mul_cc,
    complex_mul_cr,
    complex_pad_imag,
    complex_sum_real_imag,
    complex_toreal,
    conj,
)


def vjp(node: ComplexExp, grad: Exp) -> Gradients:
    working = accumulator(node.dtype)
    operands = [in_dtype(e, working) for e in node._operands]
    return _RULES[node.function](wide(grad), *operands)


def _over_divisor(g: Exp, quotient: Exp, divisor: Exp) -> Exp:
    """Return the gradient at a complex divisor."""
    return -complex_mul_cc(g, conj(complex_div_cc(quotient, divisor)))


def _inner(a: Exp, b: Exp) -> Exp:
    """Multiply the real parts, and the imaginary ones, and add the two."""
    return complex_sum_real_imag(a * b)


#: For each function, the gradients, given the one at its result and its operands.
_RULES: dict[str, Callable[..., Gradients]] = {
    "complex_mul_cc": lambda g, a, b: [
        complex_mul_cc(g, conj(b)),
        complex_mul_cc(g, conj(a)),
    ],
    "complex_mul_cr": lambda g, a, r: [complex_mul_cr(g, r), _inner(g, a)],
    "complex_mul_rc": lambda g, r, b: [_inner(g, b), complex_mul_cr(g, r)],
    "complex_div_cc": lambda g, a, b: [
        complex_div_cc(g, conj(b)),
        _over_divisor(g, complex_div_cc(a, b), b),
    ],
    "complex_div_cr": lambda g, a, r: [
        complex_div_cr(g, r),
        -_inner(g, complex_div_cr(a, r)) / r,
    ],
    "complex_div_rc": lambda g, r, b: [
        complex_toreal(complex_div_cc(g, conj(b))),
        _over_divisor(g, complex_div_rc(r, b), b),
    ],
    "conj": lambda g, a: [conj(g)],
    "complex_exchange": lambda g, a: [complex_exchange(g)],
    "complex_pad_imag": lambda g, r: [complex_toreal(g)],
    "complex_toreal": lambda g, a: [complex_pad_imag(g)],
    "complex_abs_square": lambda g, a: [complex_mul_cr(a, g * 2)],
    "complex_sum_real_imag": lambda g, a: [
        complex_pad_imag(g) + complex_exchange(complex_pad_imag(g))
    ],
}
