"""The source gets the gradient of standardising. The rest is a product and a sum."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis, wide
from shadowref.core import Exp
from shadowref.expr.layer_norm.reference import LayerNormExp, layer_norm
from shadowref.expr.norm_grad.reference import NormGradExp
from shadowref.expr.saved.reference import saved


def vjp(node: LayerNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    return [
        NormGradExp(x, node.weight, g, (x.ndim - 1,), node.eps),
        sum_to_axis(g * saved(layer_norm(x, eps=node.eps), node.dtype), -1),
        sum_to_axis(g, -1),
    ]
