"""The error bound of a filter's gradient. ``testing.backward`` draws the cases."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Array, Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import OVERWRITES
from shadowref.casekit.nodes import gradient_slips, situations_of, window_situations
from shadowref.casekit.specs import Convention
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


@bound(ConvWeightGradExp)
def bound_conv_weight_grad(node: ConvWeightGradExp, known: Known) -> Bounded:
    """It is a convolution with the gradient for filters, and images for channels."""
    (images, _, *extents), (filters, channels, *_) = node.src.shape, node.shape
    groups, terms = node.groups, images * math.prod(node.grad.shape[2:])

    def by_channel(array: Array) -> Array:
        grouped = array.reshape(images, groups, channels, *extents).swapaxes(0, 2)
        return grouped.reshape(channels, groups * images, *extents)

    def by_filter(array: Array) -> Array:
        return array.swapaxes(0, 1).reshape(groups, filters // groups, terms)

    src, grad = moved(known[node.src], by_channel), moved(known[node.grad], by_filter)
    tables = [taps.table_of(along).T for along in node.windows]
    result = taps.convolved(src, grad, None, tables, known.rules)
    return moved(result, lambda array: np.moveaxis(array, 0, 2).reshape(node.shape))


@gradient_slips.register
def _slips(node: ConvWeightGradExp) -> Iterator[Convention]:
    backwards = (..., *[slice(None, None, -1)] * len(node.windows))
    yield "it flips the filter", lambda: node[backwards]
    for one in slice(-1, None), slice(1):
        yield OVERWRITES, partial(node._over, node.src[one], node.grad[one])


@situations_of.register
def _situations(node: ConvWeightGradExp) -> Iterator[str]:
    return window_situations(node.windows)
