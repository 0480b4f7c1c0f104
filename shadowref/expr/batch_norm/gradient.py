"""As for layer norm, where a row is one channel. Given statistics are only maps."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis, wide
from shadowref.core import Exp, ops
from shadowref.expr.batch_norm.reference import BatchNormExp, batch_norm
from shadowref.expr.norm_grad.reference import NormGradExp


def vjp(node: BatchNormExp, grad: Exp) -> Gradients:
    x, g, mean, var = wide(node.src), wide(grad), node.given_mean, node.given_var
    by_channel = (..., *[None] * (node.ndim - 2))
    standard = batch_norm(x, mean=mean, var=var, eps=node.eps)
    d_weight, d_bias = sum_to_axis(g * standard, 1), sum_to_axis(g, 1)
    if var is None:
        d_x: Exp = NormGradExp(x, g, (0, *range(2, node.ndim)), node.eps)
        d_x = d_x if node.weight is None else d_x * node.weight[by_channel]
        return [d_x, d_weight, d_bias, None, None]
    scale = ops.rsqrt(wide(var) + node.eps)
    slope = scale if node.weight is None else scale * node.weight
    d_mean, d_var = -d_bias * slope, d_weight * slope * scale * -0.5
    return [g * slope[by_channel], d_weight, d_bias, d_mean, d_var]
