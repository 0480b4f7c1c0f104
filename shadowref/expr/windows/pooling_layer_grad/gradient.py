"""The gradient of a gradient: write it with other expressions, and use their rules."""

from dataclasses import replace

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.autodiff.walk import through
from shadowref.core import Exp, ops
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp
from shadowref.expr.windows.pooling_layer.info import PoolingType
from shadowref.expr.windows.pooling_layer.reference import pooling_layer
from shadowref.expr.windows.pooling_layer_grad.reference import (
    PoolingLayerGradExp,
    pooling_layer_grad,
)


def vjp(node: PoolingLayerGradExp, grad: Exp) -> Gradients:
    info, windows = node.info, [node._down.windows, node._across.windows]
    mean = replace(info, pool_type=PoolingType.AVG)

    def formula(src: Exp, upstream: Exp) -> Exp:
        if info.pool_type is PoolingType.MAX:
            return ExtremeGradExp(src, upstream, windows)
        root = pooling_layer(wide(src), info)
        is_zero = root == 0
        shares = ops.where(is_zero, 0, upstream / ops.where(is_zero, 1, root))
        return src * pooling_layer_grad(wide(src), shares, mean)

    if info.pool_type is PoolingType.AVG:
        return [None, pooling_layer(grad, info)]
    return through(formula, [node.src, node.grad], grad)
