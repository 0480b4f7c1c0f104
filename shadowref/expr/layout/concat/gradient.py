"""Each part gets its own stretch of the gradient."""

from shadowref.autodiff.adjoints import Gradients, along
from shadowref.core import Exp
from shadowref.expr.layout.concat.reference import ConcatExp


def vjp(node: ConcatExp, grad: Exp) -> Gradients:
    seam = node.dcat_src1
    return [grad[along(node.axis, 0, seam)], grad[along(node.axis, seam, None)]]
