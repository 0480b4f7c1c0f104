"""As for layer norm, where a row is one channel. Given statistics are only maps."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis, wide
from shadowref.core import Exp, ops
from shadowref.core.building import full
from shadowref.expr.layers.batch_norm.reference import BatchNormExp, batch_norm
from shadowref.expr.layers.norm_grad.reference import NormGradExp
from shadowref.expr.maps.saved.reference import saved


def vjp(node: BatchNormExp, grad: Exp) -> Gradients:
    x, g, mean, var = wide(node.src), wide(grad), node.given_mean, node.given_var
    standard = saved(batch_norm(x, mean=mean, var=var, eps=node.eps), node.dtype)
    d_weight, d_bias = sum_to_axis(g * standard, 1), sum_to_axis(g, 1)
    if var is None:
        by_channel = (..., *[None] * (node.ndim - 2))
        weight = None if node.weight is None else node.weight[by_channel]
        d_x = NormGradExp(x, weight, g, (0, *range(2, node.ndim)), node.eps)
        return [d_x, d_weight, d_bias, None, None]
    scaled = batch_norm(
        g, node.weight, mean=full(var.shape, 0, g.dtype), var=var, eps=node.eps
    )
    scale = ops.rsqrt(wide(var) + node.eps)
    slope = scale if node.weight is None else scale * node.weight
    return [scaled, d_weight, d_bias, -d_bias * slope, d_weight * slope * scale * -0.5]
