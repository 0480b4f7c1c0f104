"""Complex arithmetic, on real and imaginary parts interleaved along the last axis."""

from collections.abc import Callable

import numpy as np

from shadowref.core import (
    Call,
    Exp,
    Index,
    MakeTensorExp,
    Operand,
    Scalar,
    Shape,
    dtypes,
)
from shadowref.core.dtypes import is_float, promoted

#: A formula takes each operand's parts, and gives the result's one or two.
Formula = Callable[..., tuple[Scalar, ...]]


def _divide(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> tuple[Scalar, Scalar]:
    # Scaling the divisor to about 1 keeps its square from overflowing or vanishing.
    scale = np.maximum(abs(c), abs(d))
    c, d = c / scale, d / scale
    norm = c * c + d * d
    return (a * c + b * d) / norm / scale, (b * c - a * d) / norm / scale


FORMULAS: dict[str, Formula] = {
    "complex_mul_cc": lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    "complex_mul_cr": lambda a, b, r: (a * r, b * r),
    "complex_mul_rc": lambda r, c, d: (r * c, r * d),
    "complex_div_cc": _divide,
    "complex_div_cr": lambda a, b, r: (a / r, b / r),
    "complex_div_rc": lambda r, c, d: _divide(r, r.dtype.type(0), c, d),
    "conj": lambda a, b: (a, -b),
    "complex_exchange": lambda a, b: (b, a),
    "complex_pad_imag": lambda r: (r, r.dtype.type(0)),
    "complex_toreal": lambda a, b: (a,),
    "complex_abs_square": lambda a, b: (a * a + b * b,),
    "complex_sum_real_imag": lambda a, b: (a + b,),
}
_REAL_RESULTS = ("complex_toreal", "complex_abs_square", "complex_sum_real_imag")


class ComplexExp(MakeTensorExp):
    """What the complex maps of one and of two operands share.

    Attributes
    ----------
    function : str
        The name of the function that it computes, such as ``"complex_mul_cc"``. It
        replaces mshadow's template parameters ``OP`` and ``calctype``.
    """

    _parameter_names = ("function",)

    def __init__(self, function: str, parts: Shape, **operands: Operand) -> None:
        """``parts`` says how many elements make one number in each operand: 1 or 2."""
        call = Call(function)
        self.function = self._function = function
        given = {
            name: call.operand(name, e, "..., last") for name, e in operands.items()
        }
        self._set(**given)
        shapes = {
            _numbers(call, *item, n)
            for item, n in zip(given.items(), parts, strict=True)
        }
        if len(shapes) > 1:
            listed = " and ".join(f"{name} {e.shape}" for name, e in given.items())
            raise call.error(f"the shapes of {listed} hold different counts of numbers")
        dtype = promoted(*(operand.dtype for operand in given.values()))
        if dtype.kind == "b":
            raise call.dtype_error("bool is not a part of a complex number")
        if "div" in function and not is_float(dtype):  # true division, as with /
            dtype = np.dtype(np.float64)
        self._operand_parts, self._result_parts = (
            parts,
            1 if function in _REAL_RESULTS else 2,
        )
        *rows, count = shapes.pop()
        super().__init__((*rows, count * self._result_parts), dtype)

    def _at(self, index: Index) -> Scalar:
        *row, x = index
        number, part = divmod(x, self._result_parts)
        working = dtypes.accumulator(self.dtype)
        values = [
            dtypes.cast(operand.at(*row, number * parts + k), working)
            for operand, parts in zip(self._operands, self._operand_parts, strict=True)
            for k in range(parts)
        ]
        return FORMULAS[self.function](*values)[part]

    def _cost(self) -> float:
        return 12 if "div" in self.function else 3

    def _fan_in(self) -> list[float]:
        return [parts / self._result_parts for parts in self._operand_parts]


def _numbers(call: Call, name: str, operand: Exp, parts: int) -> Shape:
    """Return an operand's shape, counted in numbers and not in parts."""
    *rows, last = operand.shape
    if last % parts:
        raise call.error(
            f"{name} has shape {operand.shape}, but its last axis must be even: real "
            "and imaginary parts alternate along it"
        )
    return (*rows, last // parts)


def _known(function: str, arity: int) -> str:
    names = [
        name
        for name in FORMULAS
        if (name[-3:] in ("_cc", "_cr", "_rc")) == (arity == 2)
    ]
    if function not in names:
        raise ValueError(f"function={function!r} is none of {', '.join(names)}")
    return function


class ComplexBinaryMapExp(ComplexExp):
    """The lazy result of the ``complex_mul_*`` and ``complex_div_*`` functions.

    Attributes
    ----------
    lhs, rhs : Exp
        The operands. The last two letters of the function's name say whether each is
        complex (``c``) or real (``r``).
    """

    lhs: Exp
    rhs: Exp
    _operand_names = ("lhs", "rhs")

    def __init__(
        self, lhs: Operand, rhs: Operand, function: str = "complex_mul_cc"
    ) -> None:
        parts = tuple(2 if letter == "c" else 1 for letter in _known(function, 2)[-2:])
        super().__init__(function, parts, lhs=lhs, rhs=rhs)


class ComplexUnitaryExp(ComplexExp):
    """The lazy result of :func:`conj` and the other complex maps of one operand.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    src: Exp
    _operand_names = ("src",)

    def __init__(self, src: Operand, function: str = "conj") -> None:
        parts = 1 if _known(function, 1) == "complex_pad_imag" else 2
        super().__init__(function, (parts,), src=src)


def complex_mul_cc(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Multiply complex numbers, stored as (real, imaginary) pairs on the last axis.

    .. math:: (a + bi)(c + di) = (ac - bd) + (ad + bc)i

    Examples
    --------
    >>> sr.complex_mul_cc([1, 2], [3, 4]).numpy()
    array([-5, 10])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_mul_cc")


def complex_mul_cr(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Multiply complex numbers by real ones.

    .. math:: (a + bi) r = ar + bri

    Examples
    --------
    >>> sr.complex_mul_cr([1, 2], [10]).numpy()
    array([10, 20])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_mul_cr")


def complex_mul_rc(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Multiply real numbers by complex ones.

    .. math:: r (c + di) = rc + rdi

    Examples
    --------
    >>> sr.complex_mul_rc([10], [3, 4]).numpy()
    array([30, 40])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_mul_rc")


def complex_div_cc(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Divide complex numbers. A divisor of 0 or with an infinite part gives NaN.

    .. math:: (a + bi) / (c + di) = (a + bi)(c - di) / (c^2 + d^2)

    Examples
    --------
    >>> sr.complex_div_cc([2, 4], [1, 1]).numpy()
    array([3., 1.])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_div_cc")


def complex_div_cr(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Divide complex numbers by real ones.

    .. math:: (a + bi) / r = a / r + (b / r) i

    Examples
    --------
    >>> sr.complex_div_cr([1, 2], [4]).numpy()
    array([0.25, 0.5 ])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_div_cr")


def complex_div_rc(lhs: Operand, rhs: Operand) -> ComplexBinaryMapExp:
    r"""Divide real numbers by complex ones. A zero or infinite divisor gives NaN.

    .. math:: r / (c + di) = r (c - di) / (c^2 + d^2)

    Examples
    --------
    >>> sr.complex_div_rc([2], [1, 1]).numpy()
    array([ 1., -1.])
    """
    return ComplexBinaryMapExp(lhs, rhs, "complex_div_rc")


def conj(src: Operand) -> ComplexUnitaryExp:
    r"""Conjugate complex numbers, stored as (real, imaginary) pairs on the last axis.

    .. math:: a + bi \mapsto a - bi

    Examples
    --------
    >>> sr.conj([1, 2]).numpy()
    array([ 1, -2])
    """
    return ComplexUnitaryExp(src, "conj")


def complex_exchange(src: Operand) -> ComplexUnitaryExp:
    r"""Exchange each real part with its imaginary part.

    .. math:: a + bi \mapsto b + ai

    Examples
    --------
    >>> sr.complex_exchange([1, 2, 3, 4]).numpy()
    array([2, 1, 4, 3])
    """
    return ComplexUnitaryExp(src, "complex_exchange")


def complex_pad_imag(src: Operand) -> ComplexUnitaryExp:
    r"""Make real numbers complex, which doubles the last axis.

    .. math:: r \mapsto r + 0i

    Examples
    --------
    >>> sr.complex_pad_imag([1, 2, 3]).numpy()
    array([1, 0, 2, 0, 3, 0])
    """
    return ComplexUnitaryExp(src, "complex_pad_imag")


def complex_toreal(src: Operand) -> ComplexUnitaryExp:
    r"""Keep the real parts, which halves the last axis.

    .. math:: a + bi \mapsto a

    Examples
    --------
    >>> sr.complex_toreal([1, 2, 3, 4]).numpy()
    array([1, 3])
    """
    return ComplexUnitaryExp(src, "complex_toreal")


def complex_abs_square(src: Operand) -> ComplexUnitaryExp:
    r"""Give each squared magnitude, which halves the last axis.

    .. math:: a + bi \mapsto a^2 + b^2

    Examples
    --------
    >>> sr.complex_abs_square([3, 4]).numpy()
    array([25])
    """
    return ComplexUnitaryExp(src, "complex_abs_square")


def complex_sum_real_imag(src: Operand) -> ComplexUnitaryExp:
    r"""Add each number's two parts, which halves the last axis.

    .. math:: a + bi \mapsto a + b

    Examples
    --------
    >>> sr.complex_sum_real_imag([3, 4]).numpy()
    array([7])
    """
    return ComplexUnitaryExp(src, "complex_sum_real_imag")
