"""What each op computes from one element, where that is not simply NumPy's ufunc."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shadowref.core import dtypes
from shadowref.core.dtypes import Scalar, is_float


def in_double(function: Callable[..., Any]) -> Callable[..., Scalar]:
    """Evaluate in float64 and round once."""

    @functools.wraps(function)
    def rounded(x: Scalar) -> Scalar:
        return x.dtype.type(function(np.float64(x)))

    return rounded


def widened(ufunc: np.ufunc) -> Callable[..., Scalar]:
    """Evaluate 16-bit floats in float32 and round once."""

    def rounded(x: Scalar, y: Scalar) -> Scalar:
        return x.dtype.type(ufunc(x, y, dtype=dtypes.accumulator(x.dtype)))

    return rounded


@in_double
def sigmoid(x: Scalar) -> Scalar:
    small = np.exp(-np.abs(x))  # never overflows
    return (1 if x >= 0 else small) / (1 + small)


@in_double
def softrelu(x: Scalar) -> Scalar:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@in_double
def rsqrt(x: Scalar) -> Scalar:
    return 1 / np.sqrt(x)


def _gated(x: Scalar, gate: Scalar) -> Scalar:
    """Let a share of ``x`` through. At -inf the product would be NaN, not its limit."""
    return x * gate if gate else -0.0


@in_double
def silu(x: Scalar) -> Scalar:
    return _gated(x, sigmoid(x))


@in_double
def gelu(x: Scalar) -> Scalar:
    # The chance that a standard normal variable is below x.
    return _gated(x, math.erfc(-x / math.sqrt(2)) / 2)


@in_double
def gelu_tanh(x: Scalar) -> Scalar:
    u = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return _gated(x, sigmoid(2 * u))  # which is (1 + tanh u) / 2, and does not cancel


def power(base: Scalar, exponent: Scalar) -> Scalar:
    dtype = base.dtype
    if is_float(dtype):
        return dtype.type(np.float_power(np.float64(base), np.float64(exponent)))
    if exponent < 0 and abs(int(base)) != 1:
        return dtype.type(0)  # the fraction truncates, and nothing traps
    return dtypes.wrapped(pow(int(base), abs(int(exponent)), 2**64), dtype)


def reciprocal(x: Scalar) -> Scalar:
    if is_float(x.dtype):
        return 1 / x
    return x if abs(int(x)) == 1 else x.dtype.type(0)


def nearest_even(x: Scalar) -> Scalar:
    return np.rint(x) if is_float(x.dtype) else x


def sign(x: Scalar) -> Scalar:
    return np.sign(x) if x else x.dtype.type(0)


def relu(x: Scalar) -> Scalar:
    return x.dtype.type(0) if x < 0 else x


def relu_grad(y: Scalar) -> Scalar:
    return y if math.isnan(y) else y.dtype.type(y > 0)
