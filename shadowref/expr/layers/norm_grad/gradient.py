"""The gradient of a gradient: that of its formula."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.layers.norm_grad.formula import at_parameter, at_source
from shadowref.expr.layers.norm_grad.reference import NormGrad, RowNormGradExp


def vjp(node: NormGrad, grad: Exp) -> Gradients:
    if isinstance(node, RowNormGradExp) and node._output != "src":
        at_src, at_grad = through(
            partial(at_parameter, node), [node.src, node.grad], grad
        )
        return [at_src, None, at_grad]
    return through(partial(at_source, node), [node.src, node.weight, node.grad], grad)
