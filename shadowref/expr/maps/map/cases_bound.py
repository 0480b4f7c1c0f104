"""The error bound of a map, from what its step computes on whole arrays."""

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
    either_of,
    may_be_equal,
    monotone,
    near_zero,
    rounded,
    widened,
)
from shadowref.casekit.nodes import at_its_kink
from shadowref.core import Exp, ops
from shadowref.core.dtypes import (
    accumulator,
    float_format,
    greatest_count,
    is_float,
    normal_range,
)
from shadowref.core.families import step_of
from shadowref.expr.maps.map.cases_steps import APPROXIMATE, EXACT
from shadowref.expr.maps.map.reference import MapExp
from shadowref.expr.maps.scalar.reference import ScalarExp

#: Exact steps that round, which a lenient check lets a kernel do in its own way.
_ARITHMETIC = {"plus", "minus", "mul", "div", "square", "sqrt", "reciprocal"}
#: Steps that rise and fall, with the steepest slope of each.
_SLOPES = {"sin": 1, "cos": 1, "silu": 1.1, "gelu": 1.13, "gelu_tanh": 1.13}
#: Steps that multiply x by a gate from 0 to 1, with the -x at which it surely is 0.
_CLOSED_AT = {"silu": 750, "gelu": 10, "gelu_tanh": 10}
#: Steps that fall as their first operand nears zero, and rise again beyond it.
_TURNING = {"abs", "square", "power", "copysign"}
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
    operands = [cast(as_written(e, name, known), dtype, rules) for e, dtype in pairs]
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
        result = _chosen(*operands)
    elif name in APPROXIMATE and is_float(node.dtype):
        result = _approximated(name, operands, rules)
    else:
        result = _exact_step(name, operands, rules)
    result = result.unspecified_where(_jumps(name, *operands))
    if node._rule == ops.KINK and not rules.strict:
        result = _on_either_side(name, result, operands)
    if rules.any_form:
        result = result.unspecified_where(_depends_on_form(node, name, operands))
    if is_float(node.dtype):
        result = _as_terms(name, result, operands, rules)
    return moved(result, lambda array: np.broadcast_to(array, node.shape))


def _chosen(condition: Bounded, chosen: Bounded, other: Bounded) -> Bounded:
    """Where the condition may fall either way, so may the result."""
    result = selected(condition.value, chosen, other)
    if condition.is_exact:
        return result
    either = either_of(result, [chosen, other])
    return selected(condition.unbounded, either, result)


def _on_either_side(name: str, test: Bounded, operands: list[Bounded]) -> Bounded:
    """At a kink, admit the derivatives on both sides, and all between them."""
    if name == "sign":
        return bounded(test.value, np.maximum(test.error, operands[0].value == 0), True)
    return test.unspecified_where(operands[0].value == operands[1].value)


@at_its_kink.register
def _before_the_relu(node: MapExp) -> tuple[Exp, Exp] | None:
    """The gradient tests ``relu(x) <= 0``, which is a tie for every negative ``x``."""
    tested = node._operands[0]
    if (
        node._rule != ops.KINK
        or node._step is not ops.le
        or step_of(tested) is not ops.relu
    ):
        return None
    is_zero = getattr(node._operands[1], "scalar", None) == 0
    test = ops.differentiated_as(ops.KINK, tested._operands[0] <= 0)
    return (node, test) if is_zero else None


def _depends_on_form(node: MapExp, name: str, operands: list[Bounded]) -> Array | bool:
    """Mark where ``grad * (x > 0)`` is not ``where(x <= 0, 0, grad)``."""
    if name in ("lt", "le", "gt", "ge", "sign"):
        return anywhere(*(x.value != x.value for x in operands))
    # A choice between data and a constant may be a product with a mask.
    if (
        name == "where"
        and is_float(node.dtype)
        and sum(isinstance(e, ScalarExp) for e in node._operands[1:]) == 1
    ):
        condition, a, b = (x.value for x in operands)
        is_constant = condition == isinstance(node._operands[1], ScalarExp)
        chosen, other = np.where(condition, a, b), np.where(condition, b, a)
        return np.asarray(is_constant & (chosen == 0) & ~np.isfinite(other))
    return False


def as_written(operand: Exp, name: str, known: Known) -> Bounded:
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
    result = monotone(EXACT[name], *operands, turns_at_zero=name in _TURNING)
    if not is_float(result.dtype):
        return result
    if name in ("maximum", "minimum"):
        a, b = (operand.value for operand in operands)
        return _either_zero(result, (a == b) & (np.signbit(a) != np.signbit(b)))
    if name in ("relu", "sign") and not rules.strict:  # of -0.0, libraries give either
        return _either_zero(result, _is_minus_zero(operands[0].value))
    if name in ("floor_divide", "remainder") and not rules.strict:
        return _either_zero(result, result.value == 0)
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
    true = monotone(APPROXIMATE[name], *wide, turns_at_zero=name in _TURNING)
    if name in _SLOPES:
        true = bounded(true.value, _SLOPES[name] * x.error, true.either_zero)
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
    if name in _CLOSED_AT:
        loose = _with_gate_error(name, loose, x, rules)
    return rounded(loose, dtype, rules)


def _with_gate_error(name: str, result: Bounded, x: Bounded, rules: Rules) -> Bounded:
    """Allow for the error of a gate that is nearly closed, which ``-x`` multiplies.

    A sigmoid may underflow. ``(1 + erf) / 2`` cancels, and keeps the error of a 1.
    """
    inner = accumulator(x.dtype)
    form = float_format(inner)
    gate_error = rules.function_ulps(inner) * form.epsilon
    if name == "silu":
        gate_error = form.smallest_normal
    if rules.intermediates is not None:  # the gate may be rounded on its own
        passing = rules.passing()
        gate_error += passing.floor if name == "silu" else passing.relative
    reach = np.clip(-x.low.astype(np.float64), 0, _CLOSED_AT[name])
    result = widened(result, lambda _: np.nan_to_num(reach) * gate_error)
    # At -inf most libraries give NaN, and not the limit.
    return result.unspecified_where(not rules.strict and x.low == -np.inf)


def _jumps(name: str, *operands: Bounded) -> Array | bool:
    """Mark where a step may jump *between* the ends of its operands' ranges."""
    if name == "copysign":  # a NaN's sign is not kept on the way
        return np.asarray(near_zero(operands[1]) | np.isnan(operands[1].value))
    if not any(operand.varies.any() for operand in operands):
        return False
    if name in ("eq", "ne"):
        return may_be_equal(*operands)
    if name in ("div", "reciprocal", "floor_divide", "rsqrt"):
        return near_zero(operands[-1])
    if name == "remainder":
        quotient = monotone(EXACT["floor_divide"], *operands)
        # A quotient too large to count by ones would hide its steps.
        is_vast = finite_size(quotient.value, np.inf) >= greatest_count(quotient.dtype)
        inexact = (operands[0].error > 0) | (operands[1].error > 0)
        return np.asarray(
            (quotient.error > 0) | (inexact & is_vast) | near_zero(operands[1])
        )
    if name == "power":
        base, exponent = operands
        # A negative base has a power only where the exponent is a whole number.
        sparse = np.signbit(base.low) & (exponent.error > 0)
        return np.asarray((near_zero(base) & (exponent.low < 0)) | sparse)
    return False
