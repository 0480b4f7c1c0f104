"""An element is in every total from its own on, so the totals run backwards."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.flip.reference import flip
from shadowref.expr.reductions.cumsum.reference import CumsumExp, cumsum


def vjp(node: CumsumExp, grad: Exp) -> Gradients:
    return [flip(cumsum(flip(grad, node.axis), node.axis), node.axis)]
