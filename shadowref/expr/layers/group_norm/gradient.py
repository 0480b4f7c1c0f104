"""As for layer norm, where a row is one group of one image."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.layers.group_norm.reference import GroupNormExp
from shadowref.expr.layers.norm_grad.reference import NormGradExp, row_gradients


def vjp(node: GroupNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    channels = node.groups, node.shape[1] // node.groups
    weight = None if node.weight is None else node.weight.reshape(*channels, 1)
    rows = len(x), *channels, -1
    at_src = NormGradExp(x.reshape(rows), weight, g.reshape(rows), (2, 3), node.eps)
    d_x, *others = row_gradients(at_src, node.dtype)
    return [d_x.reshape(node.shape), *others]
