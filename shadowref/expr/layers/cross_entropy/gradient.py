"""Each score gets its probability, less 1 at the right class."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp, ops
from shadowref.expr.layers.cross_entropy.reference import CrossEntropyExp
from shadowref.expr.layers.logsumexp.gradient import probabilities
from shadowref.expr.layers.softmax_grad.reference import softmax_grad


def vjp(node: CrossEntropyExp, grad: Exp) -> Gradients:
    shares = (
        softmax_grad(probabilities(node.logits), node.label) * wide(grad)[..., None]
    )
    if node.ignored is not None:
        shares = ops.where(node.ignored[..., None], 0, shares)
    return [shares, None, None]
