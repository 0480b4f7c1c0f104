"""As for ``dot``, and again with no factor stored."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.products.implicit_gemm.reference import (
    ImplicitGEMMExp,
    implicit_dot,
)


def vjp(node: ImplicitGEMMExp, grad: Exp) -> Gradients:
    return [implicit_dot(grad, node.rhs.T), implicit_dot(node.lhs.T, grad)]
