"""Rounding counts as changing nothing. The gradient is cast back, but not to codes."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import for_arithmetic
from shadowref.expr.maps.typecast.reference import TypecastExp


def vjp(node: TypecastExp, grad: Exp) -> Gradients:
    return [in_dtype(grad, for_arithmetic(node.src.dtype))]
