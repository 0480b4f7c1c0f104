"""Every term of a sum gets its gradient. Tied extremes share it evenly."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.reductions.reduce.gradient import vjp as of_any_axes
from shadowref.expr.reductions.reduceto1d.reference import ReduceTo1DExp


def vjp(node: ReduceTo1DExp, grad: Exp) -> Gradients:
    return of_any_axes(node, grad if node._special_scale == 1 else grad * node.scale)
