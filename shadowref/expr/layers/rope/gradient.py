"""The gradient at the source is turned back, by the opposite angle."""

from shadowref.autodiff.adjoints import Gradients, sum_to, wide
from shadowref.core import Exp
from shadowref.expr.layers.rope.reference import RopeExp, rope


def vjp(node: RopeExp, grad: Exp) -> Gradients:
    (x, y), (dx, dy) = (node._halves(wide(e)) for e in (node.src, grad))
    return [
        rope(grad, node.cos, -node.sin, interleaved=node.interleaved),
        sum_to(dx * x + dy * y, node.cos.shape),
        sum_to(dy * x - dx * y, node.cos.shape),
    ]
