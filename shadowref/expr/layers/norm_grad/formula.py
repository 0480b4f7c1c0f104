"""A norm's gradients as reductions and maps, which is how batch norm's is run.

It spells the statistics as batch norm's formula does, so the planner finds that they
are the same, and computes them once.
"""

import numpy as np

from shadowref.autodiff.adjoints import sum_to_axis
from shadowref.core import Exp, ops
from shadowref.expr.layers.batch_norm.formula import moments
from shadowref.expr.layers.group_norm.reference import group_norm
from shadowref.expr.layers.layer_norm.reference import layer_norm
from shadowref.expr.layers.norm_grad.reference import (
    NormGrad,
    NormGradExp,
    RowNormGradExp,
)
from shadowref.expr.layers.rms_norm.reference import rms_norm
from shadowref.expr.maps.saved.reference import saved


def formula(node: NormGradExp) -> Exp:
    return at_source(node, node.src, node.weight, node.grad)


def at_source(node: NormGrad, src: Exp, weight: Exp | None, grad: Exp) -> Exp:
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


def at_parameter(node: RowNormGradExp, src: Exp, grad: Exp) -> Exp:
    """Return the formula of the gradient at the weight or at the bias."""
    is_grouped = len(node.axes) > 1
    if is_grouped:
        images, groups, channels, area = src.shape
        src, grad = (e.reshape(images, groups * channels, area) for e in (src, grad))
    if node._output == "weight":
        norm = layer_norm if node.centred else rms_norm
        standard = (
            group_norm(src, groups, eps=node.eps)
            if is_grouped
            else norm(src, eps=node.eps)
        )
        grad = grad * saved(standard, node.saved_as)
    return sum_to_axis(grad, 1 if is_grouped else -1)
