"""Building element-wise plans: casts, ops, and the sums that absorb their weights."""
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.view cimport Leaf

import numpy as np

from shadowref.backends.cpu.loops import casts, codes
from shadowref.backends.cpu.loops.arithmetic import (
    affine_loop_for, loop_for, sum_loop_for
)
from shadowref.backends.cpu.plans.elementwise import Map, scalar_run
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops
from shadowref.core.dtypes import BFLOAT16, accumulator, is_code, is_float, limits


def cast(plan, dtype):
    """Return a plan of the same values in `dtype`."""
    if plan.dtype == dtype:
        return plan
    dtype = np.dtype(dtype)
    if is_code(plan.dtype):
        working = accumulator(plan.dtype)
        return cast(Map(codes.loop_for(plan.dtype, working), working, (plan,)), dtype)
    if is_code(dtype):
        plan = before_encoding(plan, dtype)
        return Map(codes.loop_for(plan.dtype, dtype), dtype, (plan,))
    if (narrowed := before_rounding(plan)) is not None:
        rounded = Map(casts.ROUND_TO_BFLOAT, narrowed.dtype, (narrowed,))
        return cast(rounded, dtype)
    if type(plan) is Map and plan.loop is casts.ROUND_TO_BFLOAT and dtype == BFLOAT16:
        return cast(plan.operands[0], dtype)
    if dtype != accumulator(plan.dtype):
        plan = widened(plan)
    if plan.dtype.kind == "b":  # any byte but 0 is true, and Pillow writes 255
        plan = Map(casts.loop_for(np.dtype(np.uint8), plan.dtype), plan.dtype, (plan,))
    return Map(casts.loop_for(plan.dtype, dtype), dtype, (plan,))


cdef object before_encoding(Plan plan, dtype):
    """Return a plan that gives the same codes, in a dtype that their loop takes."""
    if is_float(dtype):
        is_short = plan.itemsize < 4 or plan.dtype == np.float32
        return cast(plan, np.float32 if is_short else np.float64)
    whole = cast(plan, accumulator(dtype))
    if not is_float(plan.dtype):  # an integer wraps around, and a float saturates
        return whole
    low, high = [constant(end, whole.dtype, plan.size) for end in limits(dtype)]
    return apply(ops.minimum, apply(ops.maximum, whole, low), high)


cdef object before_rounding(Plan plan):
    """See a plan as a cast to bfloat16, and return its float32 source, or else None."""
    narrowing = casts.loop_for(np.dtype(np.float32), BFLOAT16)
    return plan.operands[0] if type(plan) is Map and plan.loop is narrowing else None


def widened(plan):
    """Return a plan of the same values, in the dtype that arithmetic is done in."""
    return cast(plan, accumulator(plan.dtype))


def apply(op, *operands, dtype=None):
    """Return the plan of a primitive op. The operands are cast and broadcast already.

    The result is in `dtype`, or by default in the last operand's.
    """
    last = operands[-1]
    dtype = last.dtype if dtype is None else dtype
    is_whole_already = op is ops.round and not is_float(dtype)
    if op is ops.identity or op is ops.right or is_whole_already:
        return last
    if accumulator(last.dtype) != last.dtype:  # loops do no 16-bit arithmetic
        return cast(apply(op, *map(widened, operands), dtype=accumulator(dtype)), dtype)
    if is_float(dtype) and (op is ops.plus or op is ops.minus):
        folded = weighted_sum(operands[0], last, op is ops.minus)
        if folded is None and op is ops.plus:
            folded = affine(operands[0], last)
        if folded is not None:
            return folded
    loop = loop_for(op, (*[operand.dtype for operand in operands], dtype))
    return Map(loop, dtype, operands, op.cost)


cdef bint is_scalar(Plan plan) noexcept:
    return isinstance(plan, Leaf) and (<Leaf>plan).repeats == plan.size


cdef tuple split(Plan plan, op):
    """Return `x, y` if the plan is `op(x, y)` and x is no scalar, or else two Nones."""
    if type(plan) is Map and plan.loop is loop_for(op, (plan.dtype,) * 3):
        if not scalar_run(plan.operands[0]):
            return plan.operands
    return None, None


cdef object affine(Plan lhs, Plan shift):
    """Return one loop for `lhs + shift` if that is `(x - centre) * scale + shift`."""
    centred, scale = split(lhs, ops.mul)
    x, centre = split(centred, ops.minus)
    if x is None or len({not scalar_run(one) for one in (centre, scale, shift)}) > 1:
        return None
    return Map(affine_loop_for(x.dtype), x.dtype, (x, centre, scale, shift))


cdef tuple split_weight(Plan plan):
    """See a plan as a scalar times another plan, or as None times itself."""
    if type(plan) is Map and plan.loop is loop_for(ops.mul, (plan.dtype,) * 3):
        for weight, rest in plan.operands, plan.operands[::-1]:
            if is_scalar(weight):
                return weight, rest
    return None, plan


cdef object weighted_sum(Plan lhs, Plan rhs, bint subtract):
    """Fold scalar factors into the sum that reads them, as BLAS's axpy does."""
    (p, a), (q, b) = split_weight(lhs), split_weight(rhs)
    if (p is None and q is None) or scalar_run(a) or scalar_run(b):
        return None
    one = constant(1, a.dtype, a.size)
    weights = [(one if p is None else p, False), (one if q is None else q, subtract)]
    if type(a) is WeightedSum and len(a.terms) == 2:  # addition commutes exactly
        a, b, weights = b, a, weights[::-1]
    if type(b) is WeightedSum and len(b.terms) == 2:
        return WeightedSum((a, *b.terms), weights + b.weights)
    return WeightedSum((a, b), weights)


class WeightedSum(Map):
    """Each weight is a scalar's plan, and whether it is negated."""

    def __init__(self, terms, weights):
        self.terms, self.weights = terms, weights
        scalars, negated = zip(*weights)
        dtype = terms[0].dtype
        # The weights stay in registers, so reading them costs nothing.
        cost = 1 - sum([scalar.cost for scalar in scalars])
        Map.__init__(self, sum_loop_for(dtype, negated), dtype, scalars + terms, cost)
