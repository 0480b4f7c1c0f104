"""That of its formula. A page that several entries share gets the sum of theirs."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.layers.paged_attention.formula import attended
from shadowref.expr.layers.paged_attention.reference import PagedAttentionExp


def vjp(node: PagedAttentionExp, grad: Exp) -> Gradients:
    return through(partial(attended, node), node._with_gaps(node._operands), grad)
