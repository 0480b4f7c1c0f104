"""What each step of a map computes, on whole arrays. It shares nothing with ``ops``."""

import math
from collections.abc import Callable

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.core.dtypes import accumulator, is_float

_erf, _erfc = (np.vectorize(f, otypes=[float]) for f in (math.erf, math.erfc))


def _reciprocal(x: Array) -> Array:
    return np.reciprocal(x) if is_float(x.dtype) else x * (np.abs(x) == 1)


def _integer_power(base: Array, exponent: Array) -> Array:
    wrapped = np.power(base.astype(np.uint64), exponent.astype(np.uint64))
    fraction = (exponent < 0) & (np.abs(base) != 1)
    return np.where(fraction, np.uint64(0), wrapped).astype(base.dtype)


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))))


def _gated(gate: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: np.where(x == -np.inf, -0.0, x * gate(x))


def _tanh_gate(x: Array) -> Array:
    return _sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))


def _dividing(ufunc: np.ufunc) -> Callable[[Array, Array], Array]:
    def divide(x: Array, y: Array) -> Array:
        common = np.result_type(x, y)
        return np.asarray(ufunc(x, y, dtype=accumulator(common))).astype(common)

    return divide


#: Steps with one right answer for given operands.
EXACT: dict[str, Callable[..., Array]] = {
    "plus": np.add,
    "minus": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "negation": np.negative,
    "abs": np.abs,
    "square": np.square,
    "sign": lambda x: np.sign(x) + 0,  # ml_dtypes leaves -0.0 as it is
    "sqrt": np.sqrt,
    "reciprocal": _reciprocal,
    "power": _integer_power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "copysign": np.copysign,
    "round": lambda x: np.rint(x) if is_float(x.dtype) else x,
    "floor_divide": _dividing(np.floor_divide),
    "remainder": _dividing(np.remainder),
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "invert": np.invert,
    "left_shift": np.left_shift,
    "right_shift": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "relu": lambda x: np.where(x < 0, x.dtype.type(0), x),
    "relu_grad": lambda y: np.where(y != y, y, (y > 0).astype(y.dtype)),
}
#: Steps on floats that libraries only approximate. These take float64.
APPROXIMATE: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "log": np.log,
    "exp2": np.exp2,
    "log2": np.log2,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "erf": _erf,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "silu": _gated(_sigmoid),
    "gelu": _gated(lambda x: _erfc(-x * math.sqrt(0.5)) / 2),
    "gelu_tanh": _gated(_tanh_gate),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "softrelu": lambda x: np.logaddexp(0, x),
    "power": np.float_power,
}
