"""As for layer norm, with no mean and no bias."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.layers.norm_grad.reference import NormGradExp, row_gradients
from shadowref.expr.layers.rms_norm.reference import RmsNormExp


def vjp(node: RmsNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    at_src = NormGradExp(x, node.weight, g, (x.ndim - 1,), node.eps, centred=False)
    return row_gradients(at_src, node.dtype)[:2]
