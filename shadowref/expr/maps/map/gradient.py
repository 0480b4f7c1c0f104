"""Each operand gets the gradient times the op's derivative, summed over its copies."""

import math
from collections.abc import Callable

import numpy as np

from shadowref.autodiff.adjoints import Gradients, sum_to, wide
from shadowref.core import Exp, ops
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.expr.maps.map.reference import MapExp
from shadowref.expr.maps.saved.reference import result_of
from shadowref.expr.maps.scalar.reference import ScalarExp


def vjp(node: MapExp, grad: Exp) -> Gradients:
    if node._step in ops.STEP_FUNCTIONS:
        return [None] * len(node._operands)
    name = node._rule or node._step.name
    g, casts = wide(grad), zip(node._operands, node._casts, strict=True)
    operands = [wide(in_dtype(e, dtype)) for e, dtype in casts]
    y = result_of(node, node._step) if name in _READ_THEIR_RESULT else node
    return [
        sum_to(rule(g, y, *operands), e.shape) if rule and is_float(e.dtype) else None
        for rule, e in zip(RULES[name], node._operands, strict=True)
    ]


def _kink(test: Exp) -> Exp:
    """Mark a test that picks a side of a kink. The checker accepts either there."""
    return ops.differentiated_as(ops.KINK, test)


def _share(g: Exp, loses: Exp, ties: Exp) -> Exp:
    return ops.where(_kink(loses), 0, ops.where(_kink(ties), g * 0.5, g))


def _at_base(g: Exp, y: Exp, base: Exp, exponent: Exp) -> Exp:
    number = exponent.scalar if isinstance(exponent, ScalarExp) else None
    if isinstance(number, np.generic) and number != 0:  # keeps x ** 2 a product
        less_one = ScalarExp(number - 1, exponent.dtype)  # type: ignore[operator]
        return g * (exponent * (base if number == 2 else base**less_one))
    return ops.where(exponent == 0, 0, g * (exponent * base ** (exponent - 1)))


def _at_exponent(g: Exp, y: Exp, base: Exp, exponent: Exp) -> Exp:
    return g * ops.where((base == 0) & (exponent >= 0), 0, y * ops.log(base))


def _silu(g: Exp, y: Exp, x: Exp) -> Exp:
    gate = ops.sigmoid(x)
    return g * gate * (1 + x * (1 - gate))


def _gelu(g: Exp, y: Exp, x: Exp) -> Exp:
    density = ops.exp(x * x * -0.5) / math.sqrt(2 * math.pi)
    return g * ((1 + ops.erf(x * math.sqrt(0.5))) * 0.5 + x * density)


def _gelu_tanh(g: Exp, y: Exp, x: Exp) -> Exp:
    factor, cubic = math.sqrt(2 / math.pi), 0.044715
    t = ops.tanh(factor * x * (1 + cubic * x * x))
    return g * 0.5 * (1 + t + x * (1 - t * t) * factor * (1 + 3 * cubic * x * x))


#: Ops whose rules read a result that was rounded.
_READ_THEIR_RESULT = {
    "exp",
    "exp2",
    "expm1",
    "sqrt",
    "std",
    "rsqrt",
    "reciprocal",
    "tanh",
    "sigmoid",
    "power",
}

#: Each operand's gradient, from the result's gradient, the result and the operands.
RULES: dict[str, list[Callable[..., Exp] | None]] = {
    "identity": [lambda g, y, x: g],
    "right": [None, lambda g, y, a, b: g],
    "where": [
        None,
        lambda g, y, c, a, b: ops.where(c, g, 0),
        lambda g, y, c, a, b: ops.where(c, 0, g),
    ],
    "plus": [lambda g, y, a, b: g, lambda g, y, a, b: g],
    "minus": [lambda g, y, a, b: g, lambda g, y, a, b: -g],
    "mul": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "div": [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (a / b / b)],
    "remainder": [lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b)],
    "power": [_at_base, _at_exponent],
    "power, flat at zero": [
        lambda g, y, a, b: ops.where(a == 0, 0, _at_base(g, y, a, b)),
        None,
    ],
    "negation": [lambda g, y, x: -g],
    "square": [lambda g, y, x: g * (2 * x)],
    "sqrt": [lambda g, y, x: g / (2 * y)],
    "rsqrt": [lambda g, y, x: -0.5 * g * (y * y * y)],
    "reciprocal": [lambda g, y, x: -g * (y * y)],
    "exp": [lambda g, y, x: g * y],
    "expm1": [lambda g, y, x: g * (y + 1)],
    "log": [lambda g, y, x: g / x],
    "exp2": [lambda g, y, x: g * y * math.log(2)],
    "log2": [lambda g, y, x: g / (x * math.log(2))],
    "log1p": [lambda g, y, x: g / (x + 1)],
    "sin": [lambda g, y, x: g * ops.cos(x)],
    "cos": [lambda g, y, x: -g * ops.sin(x)],
    "tanh": [lambda g, y, x: g * (1 - y * y)],
    "sigmoid": [lambda g, y, x: g * (1 - y) * y],
    "softrelu": [lambda g, y, x: g * ops.sigmoid(x)],
    "erf": [lambda g, y, x: g * (2 / math.sqrt(math.pi) * ops.exp(-(x * x)))],
    "silu": [_silu],
    "gelu": [_gelu],
    "gelu_tanh": [_gelu_tanh],
    # At a kink there is no one derivative. These choose as PyTorch does.
    "abs": [lambda g, y, x: g * _kink(ops.sign(x))],
    "copysign": [lambda g, y, x, s: g * _kink(ops.sign(x)) * ops.copysign(1, s), None],
    "relu": [lambda g, y, x: ops.where(_kink(y <= 0), 0, g)],
    # The two halves of a function that is pieced together at 0.
    "upper piece": [lambda g, y, x: ops.where(x <= 0, 0, g)],
    "lower piece": [lambda g, y, x, zero: ops.where(x <= 0, g, 0), None],
    "only a kink": [
        lambda g, y, x, zero: ops.where(x == 0, ops.where(_kink(x < 0), g, 0), 0),
        None,
    ],
    "std": [lambda g, y, x: ops.where(y == 0, 0, g / (2 * y))],
    "maximum": [
        lambda g, y, a, b: _share(g, a < b, a == b),
        lambda g, y, a, b: _share(g, b < a, a == b),
    ],
    "minimum": [
        lambda g, y, a, b: _share(g, a > b, a == b),
        lambda g, y, a, b: _share(g, b > a, a == b),
    ],
    "hardtanh by maximum": [
        lambda g, y, x, low: ops.where(_kink(x <= low), 0, g),
        None,
    ],
    "hardtanh by minimum": [
        lambda g, y, x, high: ops.where(_kink(x >= high), 0, g),
        None,
    ],
    "clip by maximum": [
        lambda g, y, x, low: ops.where(_kink(x >= low), g, 0),
        lambda g, y, x, low: ops.where(_kink(x < low), g, 0),
    ],
    "clip by minimum": [
        lambda g, y, x, high: ops.where(_kink(x <= high), g, 0),
        lambda g, y, x, high: ops.where(_kink(x > high), g, 0),
    ],
}
