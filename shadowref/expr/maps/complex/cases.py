"""Cases and error bound for the complex functions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.bounds.steps import anywhere, cast
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp, ops
from shadowref.core.dtypes import accumulator, is_float
from shadowref.expr.maps.complex import reference
from shadowref.expr.maps.complex.reference import ComplexExp


def _quotient(a: Exp, b: Exp, c: Exp, d: Exp) -> tuple[Exp, Exp]:
    scale = ops.maximum(abs(c), abs(d))
    c, d = c / scale, d / scale
    norm = c * c + d * d
    return (a * c + b * d) / norm / scale, (b * c - a * d) / norm / scale


#: Each function as maps over the parts, whose bounds are known already.
_AS_MAPS: dict[str, Callable[..., tuple[Exp, ...]]] = {
    "complex_mul_cc": lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    "complex_mul_cr": lambda a, b, r: (a * r, b * r),
    "complex_mul_rc": lambda r, c, d: (c * r, d * r),
    "complex_div_cc": _quotient,
    "complex_div_cr": lambda a, b, r: (a / r, b / r),
    "complex_div_rc": lambda r, c, d: _quotient(r, ops.right(r, 0), c, d),
    "conj": lambda a, b: (a, -b),
    "complex_exchange": lambda a, b: (b, a),
    "complex_pad_imag": lambda r: (r, ops.right(r, 0)),
    "complex_toreal": lambda a, b: (a,),
    "complex_abs_square": lambda a, b: (ops.square(a) + ops.square(b),),
    "complex_sum_real_imag": lambda a, b: (a + b,),
}
_HAVE_OTHER_FORMULAS = ("complex_mul_cc", "complex_div_cc", "complex_div_rc")


def _parts(function: str) -> dict[str, int]:
    """Name a function's operands, with how many elements make one number in each."""
    if function[-3:] in ("_cc", "_cr", "_rc"):
        return {"lhs": 1 + (function[-2] == "c"), "rhs": 1 + (function[-1] == "c")}
    return {"src": 1 + (function != "complex_pad_imag")}


def _draw(parts: dict[str, int], d: Drawer) -> Arguments:
    shape, dtype = d.shape(d.rank(1)), d.dtype(NUMBERS)
    for name, n in parts.items():
        if (given := d.given(name)) is not None:
            usable = given.ndim and given.shape[-1] % n == 0 and given.dtype.kind != "b"
            d.require(bool(usable), f"{name} does not hold whole complex numbers")
            shape, dtype = (*given.shape[:-1], given.shape[-1] // n), dtype_of(given)
    return {
        name: d.fitted(
            name,
            (*shape[:-1], shape[-1] * n),
            d.dtype(NUMBERS) if d.chance(0.1) else dtype,
        )
        for name, n in parts.items()
    }


for _name in _AS_MAPS:
    spec(getattr(reference, _name), *_parts(_name))(partial(_draw, _parts(_name)))


@bound(ComplexExp, scales=lambda node: True)
def bound_complex(node: ComplexExp, known: Known) -> Bounded:
    parts = [
        cast(known[getattr(node, name)][..., k::n], accumulator(node.dtype))
        for name, n in _parts(node.function).items()
        for k in range(n)
    ]
    results = known.of_formulas(_AS_MAPS[node.function], *parts)
    if not known.rules.strict and node.function in _HAVE_OTHER_FORMULAS:
        doubt = _formulas_differ(node.function, parts, known.rules)
        results = [result.unspecified_where(doubt) for result in results]
    fields = zip(*((x.value, x.error, x.either_zero) for x in results), strict=True)
    joined = (np.stack(field, -1).reshape(node.shape) for field in fields)
    return cast(bounded(*joined), node.dtype, known.rules)


def _formulas_differ(function: str, parts: list[Bounded], rules: Rules) -> Array:
    """Mark where the textbook's formula, Smith's and C's need not agree."""
    # One gives NaN for an infinite operand where another recovers a number.
    infinite = anywhere(*(np.isinf(part.value) for part in parts))
    if function == "complex_mul_cc" or not is_float(parts[0].dtype):
        return infinite
    sizes = [np.abs(part.value, dtype=np.float64) for part in parts]
    divisor = np.maximum(*sizes[-2:])
    arithmetic = rules.arithmetic(parts[0].dtype)
    low, high = 2 * arithmetic.smallest, arithmetic.largest / 4
    # The textbook multiplies every part by each part of the divisor.
    out_of_range = [
        (x > 0) & (y > 0) & ((x * y < low) | (x * y > high))
        for x in sizes
        for y in sizes[-2:]
    ]
    return anywhere(infinite, divisor == 0, *out_of_range)
