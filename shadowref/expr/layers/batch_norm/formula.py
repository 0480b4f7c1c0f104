"""Batch norm as reductions and maps, which is how the fast back ends run it.

With given statistics it is only maps, and so joins the pass of a convolution before it.
"""

from shadowref.core import Exp, Shape, ops
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator
from shadowref.expr.layers.batch_norm.reference import BatchNormExp


def moments(x: Exp, axes: Shape, *, centred: bool = True) -> tuple[Exp, Exp]:
    """Return the distances from the mean over ``axes``, and their mean square."""
    distance = x - x.mean(axes, keepdims=True) if centred else x
    return distance, ops.square(distance).mean(axes, keepdims=True)


def formula(node: BatchNormExp) -> Exp:
    working, others = accumulator(node.dtype), (0, *range(2, node.ndim))
    x = in_dtype(node.src, working)

    def by_channel(vector: Exp) -> Exp:
        return in_dtype(vector, working).reshape(vector.size, *[1] * (node.ndim - 2))

    if node.given_mean is not None and node.given_var is not None:
        centred, var = x - by_channel(node.given_mean), by_channel(node.given_var)
    else:
        centred, var = moments(x, others)
    scale = ops.rsqrt(var + node.eps)
    result = centred * (
        scale if node.weight is None else scale * by_channel(node.weight)
    )
    if node.bias is not None:
        result = result + by_channel(node.bias)
    return in_dtype(result, node.dtype)
