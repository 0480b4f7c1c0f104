"""The error bound of a map, from what its step computes on whole arrays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shadowref.casekit.bounds.bounded import (
    Array,
    Bounded,
    bounded,
    is_narrow,
    moved,
    selected,
)
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exactness import as_whole_terms, is_whole
from shadowref.casekit.bounds.reductions import extended
from shadowref.casekit.bounds.rules import Rules, finite_size
from shadowref.casekit.bounds.steps import (
    anywhere,
    cast,
    may_be_equal,
    monotone,
    near_zero,
    rounded,
    widened,
)
from shadowref.core import Exp
from shadowref.core.dtypes import is_float, normal_range
from shadowref.expr.map.reference import MapExp
from shadowref.expr.scalar.reference import ScalarExp


def _reciprocal(x: Array) -> Array:
    return np.reciprocal(x) if is_float(x.dtype) else x * (np.abs(x) == 1)


def _integer_power(base: Array, exponent: Array) -> Array:
    wrapped = np.power(base.astype(np.uint64), exponent.astype(np.uint64))
    fraction = (exponent < 0) & (np.abs(base) != 1)
    return np.where(fraction, np.uint64(0), wrapped).astype(base.dtype)


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))))


#: Steps with one right answer for given operands.
_EXACT: dict[str, Callable[..., Array]] = {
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
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "relu": lambda x: np.where(x < 0, x.dtype.type(0), x),
    "relu_grad": lambda y: np.where(y != y, y, (y > 0).astype(y.dtype)),
}
#: Those of them that round, which a lenient check lets a kernel do in its own way.
_ARITHMETIC = {"plus", "minus", "mul", "div", "square", "sqrt", "reciprocal"}
#: Steps on floats that libraries only approximate. These take float64.
_APPROXIMATE: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "softrelu": lambda x: np.logaddexp(0, x),
    "power": np.float_power,
}
#: Steps that fall as their first operand nears zero, and rise again beyond it.
_TURNING = {"abs", "square", "power"}
#: Steps that a kernel has no reason to do by multiplying a sum's terms beforehand.
_NOT_SCALING = {
    *("identity", "right", "where", "plus", "minus", "negation", "abs", "relu"),
    *("maximum", "minimum", "lt", "le", "gt", "ge", "eq", "ne"),
}
#: Steps that take whole numbers to whole numbers, in whatever way they are computed.
_WHOLE = {"plus", "minus", "mul", "square", "negation", "abs", "relu"}
#: How many levels of maps are compared, to see that two factors are the same.
_COMPARED_DEPTH = 3


@bound(MapExp, core_axes=0, scales=lambda node: node._step.name not in _NOT_SCALING)
def bound_map(node: MapExp, known: Known) -> Bounded:
    name, rules = node._step.name, known.rules
    pairs = zip(node._operands, node._casts, strict=True)
    operands = [cast(_operand(e, name, known), dtype, rules) for e, dtype in pairs]
    # A square cannot be negative, which the ranges of two factors would not show.
    if (
        name == "mul"
        and is_float(node.dtype)
        and _are_same(node._operands[0], node._operands[1])
    ):
        name, operands = "square", operands[:1]
    if name in ("identity", "right"):
        result = operands[-1]
    elif name == "where":
        condition, chosen, other = operands
        result = selected(condition.value, chosen, other)
        result = result.unspecified_where(condition.unbounded)
    elif name in _APPROXIMATE and is_float(node.dtype):
        result = _approximated(name, operands, rules)
    else:
        result = _exact_step(name, operands, rules)
    result = result.unspecified_where(_jumps(name, *operands))
    if is_float(node.dtype):
        result = _as_terms(name, result, operands, rules)
    return moved(result, lambda array: np.broadcast_to(array, node.shape))


def _operand(operand: Exp, name: str, known: Known) -> Bounded:
    """Allow a constant all the digits that it was written with, where that can show.

    In 16 bits it always can. Otherwise only a difference that cancels outgrows the
    step's own slack.
    """
    x = known[operand]
    written = operand._written if isinstance(operand, ScalarExp) else None
    if written is None or known.rules.strict or not is_float(x.dtype):
        return x
    if written == x.value.item() or not np.isfinite(x.value):
        return x
    if is_narrow(x.dtype) or name in ("plus", "minus"):
        return rounded(bounded(float(written)), x.dtype, known.rules)
    return x


def _are_same(a: Exp, b: Exp, depth: int = _COMPARED_DEPTH) -> bool:
    """Tell whether two nodes are one formula, which may have been written twice."""
    if isinstance(a, ScalarExp) and isinstance(b, ScalarExp):
        return bool(a.dtype == b.dtype and a.scalar == b.scalar)
    if a is b or not (depth and isinstance(a, MapExp) and isinstance(b, MapExp)):
        return a is b
    return a._step is b._step and all(
        _are_same(x, y, depth - 1)
        for x, y in zip(a._operands, b._operands, strict=True)
    )


def _as_terms(
    name: str, result: Bounded, operands: list[Bounded], rules: Rules
) -> Bounded:
    """Note what a later sum needs to know of this result."""
    if name in ("plus", "minus") and any(x.summands for x in operands):
        return extended(result, operands[0], operands[1], rules)
    if name == "power" and (operands[1].value == 2).all():
        name = "square"
    if not rules.strict and name in _WHOLE and all(map(is_whole, operands)):
        return as_whole_terms(result)
    return result


def _exact_step(name: str, operands: list[Bounded], rules: Rules) -> Bounded:
    result = monotone(_EXACT[name], *operands, turns_at_zero=name in _TURNING)
    if not is_float(result.dtype):
        return result
    if name in ("maximum", "minimum"):
        a, b = (operand.value for operand in operands)
        return _either_zero(result, (a == b) & (np.signbit(a) != np.signbit(b)))
    if name in ("relu", "sign") and not rules.strict:  # of -0.0, libraries give either
        return _either_zero(result, _is_minus_zero(operands[0].value))
    if rules.strict or name not in _ARITHMETIC:
        return result
    return _loosened(name, result, operands, rules)


def _loosened(
    name: str, result: Bounded, operands: list[Bounded], rules: Rules
) -> Bounded:
    """Make room for FMA, a wider type, or multiplying by a reciprocal."""
    stays_zero = _has_zero_factor(name, operands) & (result.value == 0)
    rounds = (np.isfinite(result.value) | (result.error > 0)) & ~stays_zero
    if name == "square" and result.interval is None:
        result = result.within(result.value, result.value)
    loose = widened(
        result,
        lambda size: np.where(rounds, rules.ulps(2, size, result.dtype), 0),
        keeps_sign=name not in ("plus", "minus"),
    )
    # A wider intermediate does not overflow where this one did.
    finite = ~anywhere(*(~np.isfinite(operand.value) for operand in operands))
    doubt = np.isinf(result.value) & finite
    if name == "div":  # the divisor's reciprocal may be out of range by itself
        doubt = doubt | _has_no_reciprocal(operands[1].value)
    return _either_zero(loose, stays_zero).unspecified_where(doubt)


def _has_zero_factor(name: str, operands: list[Bounded]) -> Array:
    factors = {"mul": operands, "square": operands, "div": operands[:1]}.get(name, [])
    # A constant may be zero only since it was rounded to this dtype.
    zeros = [(x.value == 0) & (x.error == 0) for x in factors if x.value.ndim]
    return anywhere(np.asarray(False), *zeros)


def _either_zero(x: Bounded, where: Array) -> Bounded:
    return replace(x, either_zero=x.either_zero | where) if where.any() else x


def _is_minus_zero(x: Array) -> Array:
    return np.asarray((x == 0) & np.signbit(x))


def _has_no_reciprocal(x: Array) -> Array:
    size, smallest = finite_size(x), normal_range(x.dtype)[0]
    return np.asarray((size > 0) & ((size < smallest) | (size > 1 / smallest)))


def _approximated(name: str, operands: list[Bounded], rules: Rules) -> Bounded:
    dtype, x = operands[0].dtype, operands[0]
    wide = [cast(operand, np.dtype(np.float64)) for operand in operands]
    true = monotone(_APPROXIMATE[name], *wide, turns_at_zero=name in _TURNING)
    if name in ("sin", "cos"):  # waves rise and fall, but never more steeply than 1
        true = bounded(true.value, x.error, true.either_zero)
    elif name == "power" and true.interval is None:
        true = true.within(true.value, true.value)
    # tanh(-0.0) is -0.0, and so on: zero from zero is no approximation.
    is_zero = (x.value == 0) & (true.value == 0) & (true.error == 0)
    count = rules.function_ulps(dtype)
    loose = widened(
        true,
        lambda size: np.where(is_zero, 0, rules.ulps(count, size, dtype)),
        keeps_sign=True,
    )
    return rounded(loose, dtype, rules)


def _jumps(name: str, *operands: Bounded) -> Array | bool:
    """Mark where a step may jump *between* the ends of its operands' ranges."""
    if not any(operand.varies.any() for operand in operands):
        return False
    if name in ("eq", "ne"):
        return may_be_equal(*operands)
    if name in ("div", "reciprocal"):
        return near_zero(operands[-1])
    if name == "power":
        base, exponent = operands
        # A negative base has a power only where the exponent is a whole number.
        sparse = np.signbit(base.low) & (exponent.error > 0)
        return np.asarray((near_zero(base) & (exponent.low < 0)) | sparse)
    return False
