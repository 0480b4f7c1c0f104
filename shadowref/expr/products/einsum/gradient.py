"""That of the products which it is made of."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.products.einsum.formula import contracted
from shadowref.expr.products.einsum.reference import EinsumExp


def vjp(node: EinsumExp, grad: Exp) -> Gradients:
    return through(partial(contracted, node), node._operands, grad)
