"""The rule is ``pooling_layer_grad``. A maximum has that of every max pool."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp
from shadowref.expr.windows.pooling_layer.info import PoolingType
from shadowref.expr.windows.pooling_layer.reference import PoolingLayerExp
from shadowref.expr.windows.pooling_layer_grad.reference import pooling_layer_grad


def vjp(node: PoolingLayerExp, grad: Exp) -> Gradients:
    if node.info.pool_type is PoolingType.MAX:
        return [
            ExtremeGradExp(node.src, grad, [node._down.windows, node._across.windows])
        ]
    return [pooling_layer_grad(node.src, grad, node.info)]
