"""Every term of a sum gets its gradient. Tied extremes share it evenly."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.reductions.reduce.gradient import vjp as of_any_axes
from shadowref.expr.reductions.reduce_with_axis.reference import ReduceWithAxisExp


def vjp(node: ReduceWithAxisExp, grad: Exp) -> Gradients:
    return of_any_axes(node, grad)
