"""As for layer norm, with no mean and no bias."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis, wide
from shadowref.core import Exp
from shadowref.expr.norm_grad.reference import NormGradExp
from shadowref.expr.rms_norm.reference import RmsNormExp, rms_norm
from shadowref.expr.saved.reference import saved


def vjp(node: RmsNormExp, grad: Exp) -> Gradients:
    x, g = wide(node.src), wide(grad)
    return [
        NormGradExp(x, node.weight, g, (x.ndim - 1,), node.eps, centred=False),
        sum_to_axis(g * saved(rms_norm(x, eps=node.eps), node.dtype), -1),
    ]
