"""Exchanging the axes again puts them back."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.swapaxis.reference import SwapAxisExp, swapaxis


def vjp(node: SwapAxisExp, grad: Exp) -> Gradients:
    return [swapaxis(grad, node.a1, node.a2)]
