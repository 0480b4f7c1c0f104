"""A norm's gradient as reductions and maps.

It spells the statistics as batch norm's formula does, so the planner finds that they
are the same, and computes them once.
"""

import numpy as np

from shadowref.core import Exp, ops
from shadowref.expr.batch_norm.formula import moments
from shadowref.expr.norm_grad.reference import NormGradExp


def formula(node: NormGradExp) -> Exp:
    return at_source(node, node.src, node.weight, node.grad)


def at_source(node: NormGradExp, src: Exp, weight: Exp | None, grad: Exp) -> Exp:
    """Return the formula of ``node``, for these operands."""
    distance, variance = moments(src, node.axes, centred=node.centred)
    scale = ops.rsqrt(variance + node.eps)
    standard = distance * scale
    if (
        weight is not None
        and np.broadcast_shapes(weight.shape, scale.shape) == scale.shape
    ):
        scale = scale * weight  # one for each row, so it can wait until the end
    elif weight is not None:
        grad = grad * weight
    variance_term = standard * (grad * standard).mean(node.axes, keepdims=True)
    if node.centred:
        grad = grad - grad.mean(node.axes, keepdims=True)
    return (grad - variance_term) * scale
