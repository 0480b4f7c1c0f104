"""Maps, over scales that are repeated for their blocks."""

from shadowref.core import Exp
from shadowref.core.call import in_dtype
from shadowref.expr.quantized.dequantize.reference import DequantizeExp


def formula(node: DequantizeExp) -> Exp:
    return decoded(node, *node._operands)


def decoded(
    node: DequantizeExp, codes: Exp, scale: Exp, zero: Exp | None = None
) -> Exp:
    """Build ``node`` from other operands of the same shapes."""
    working = node._working_dtype()
    steps = in_dtype(codes, working)
    if zero is not None:
        steps = steps - node._spread(in_dtype(zero, working))
    return in_dtype(steps * node._spread(in_dtype(scale, working)), node.dtype)
