"""As for layer norm, where a row is one group of one image."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis, wide
from shadowref.core import Exp
from shadowref.expr.group_norm.reference import GroupNormExp, group_norm
from shadowref.expr.norm_grad.reference import NormGradExp
from shadowref.expr.saved.reference import saved


def vjp(node: GroupNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    channels = node.groups, node.shape[1] // node.groups
    weight = None if node.weight is None else node.weight.reshape(*channels, 1)
    rows = len(x), *channels, -1
    d_x = NormGradExp(x.reshape(rows), weight, g.reshape(rows), (2, 3), node.eps)
    return [
        d_x.reshape(node.shape),
        sum_to_axis(g * saved(group_norm(x, node.groups, eps=node.eps), node.dtype), 1),
        sum_to_axis(g, 1),
    ]
