"""The gradient of a gradient: that of its formula."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.norm_grad.formula import at_source
from shadowref.expr.norm_grad.reference import NormGradExp


def vjp(node: NormGradExp, grad: Exp) -> Gradients:
    return through(partial(at_source, node), [node.src, node.weight, node.grad], grad)
