"""An element gets the gradient of each window that touches it, over that one's count.

Those windows are the ones that pooling back to the source's size would read.
"""

import math

import numpy as np

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import DType, Exp
from shadowref.expr.indexing.range.reference import range as arange
from shadowref.expr.windows.adaptive_avg_pool.reference import (
    AdaptiveAvgPoolExp,
    adaptive_avg_pool,
)


def vjp(node: AdaptiveAvgPoolExp, grad: Exp) -> Gradients:
    extents = node.src.shape[-len(node.output_size) :]
    shares, covering = wide(grad), []
    for later, (extent, number) in enumerate(
        zip(extents[::-1], node.shape[::-1], strict=False)
    ):
        on_its_axis = (..., *[None] * later)
        shares = shares / _counts(extent, number, shares.dtype)[on_its_axis]
        covering.append(_counts(number, extent, shares.dtype)[on_its_axis])
    return [math.prod(covering, start=adaptive_avg_pool(shares, extents))]


def _counts(extent: int, number: int, dtype: DType) -> Exp:
    """Return how many positions each of ``number`` windows touches."""
    i = arange(0, number, dtype=np.int64)
    return (-((i + 1) * -extent // number) - i * extent // number).astype(dtype)
