"""Mirroring again puts each element back."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.mirror.reference import MirroringExp, mirror


def vjp(node: MirroringExp, grad: Exp) -> Gradients:
    return [mirror(grad)]
