"""Each part gets its own stretch of the gradient."""

from itertools import pairwise

from shadowref.autodiff.adjoints import Gradients, along
from shadowref.core import Exp
from shadowref.expr.layout.concatenate.reference import ConcatenateExp


def vjp(node: ConcatenateExp, grad: Exp) -> Gradients:
    return [grad[along(node.axis, *ends)] for ends in pairwise(node.starts)]
