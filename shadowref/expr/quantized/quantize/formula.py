"""Maps, over scales that are repeated for their blocks."""

from shadowref.core import Exp, ops
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.expr.quantized.quantize.reference import QuantizeExp


def formula(node: QuantizeExp) -> Exp:
    return encoded(node, *node._operands)


def encoded(node: QuantizeExp, src: Exp, scale: Exp, zero: Exp | None = None) -> Exp:
    """Build ``node`` from other operands of the same shapes."""
    working = node._working_dtype()
    scale = in_dtype(scale, working)
    least = ops.copysign(working.type(node._least_scale()), scale)
    steps = in_dtype(src, working) / node._spread(ops.where(scale == 0, least, scale))
    if not is_float(node.dtype):
        steps = ops.round(steps)
    if zero is not None:
        steps = steps + node._spread(in_dtype(zero, working))
    return steps.clip(*node._range()).astype(node.dtype)
