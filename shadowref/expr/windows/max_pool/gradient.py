"""A window hands its gradient to its first maximum."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp
from shadowref.expr.windows.max_pool.reference import MaxPoolExp


def vjp(node: MaxPoolExp, grad: Exp) -> Gradients:
    return [ExtremeGradExp(node.src, grad, node.windows)]
