"""That of its formula. Codes that are integers get none."""

from functools import partial

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.quantized.dequantize.formula import decoded
from shadowref.expr.quantized.dequantize.reference import DequantizeExp


def vjp(node: DequantizeExp, grad: Exp) -> Gradients:
    return through(partial(decoded, node), node._with_gaps(node._operands), grad)
