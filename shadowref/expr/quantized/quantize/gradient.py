"""As for a cast: rounding to a float changes nothing, and integers have no gradient."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.quantized.quantize.formula import encoded
from shadowref.expr.quantized.quantize.reference import QuantizeExp


def vjp(node: QuantizeExp, grad: Exp) -> Gradients:
    return through(partial(encoded, node), node._with_gaps(node._operands), grad)
