"""One kernel gives all three gradients: see ``norm_grad``."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.layers.layer_norm.reference import LayerNormExp
from shadowref.expr.layers.norm_grad.reference import NormGradExp, row_gradients


def vjp(node: LayerNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    at_src = NormGradExp(x, node.weight, g, (x.ndim - 1,), node.eps)
    return row_gradients(at_src, node.dtype)
