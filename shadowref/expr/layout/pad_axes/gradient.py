"""The border is cut off. If it holds copies, it is first added to their originals."""

from shadowref.autodiff.adjoints import Gradients, along, wide
from shadowref.core import Exp
from shadowref.core.indices import with_item
from shadowref.expr.layout.concatenate.reference import concatenate
from shadowref.expr.layout.flip.reference import flip
from shadowref.expr.layout.pad_axes.reference import PadAxesExp, pad_axes


def vjp(node: PadAxesExp, grad: Exp) -> Gradients:
    grad = grad if node.mode == "constant" else wide(grad)
    for axis, (before, after) in enumerate(node.widths):
        extent = node.src.shape[axis]
        if node.mode == "constant" or not before + after:
            grad = grad[along(axis, before, before + extent)]
        elif node.mode == "wrap" or extent == 1:
            grad = _wrapped(grad, axis, before, extent)
        elif node.mode == "reflect":  # one period is the axis and then its mirror image
            both_ways = _wrapped(grad, axis, before, 2 * (extent - 1))
            back = flip(both_ways[along(axis, extent, None)], axis)
            grad = both_ways[along(axis, 0, extent)] + padded(back, axis, 1, 1)
        else:
            first = grad[along(axis, 0, before + 1)].sum(axis, keepdims=True)
            last = grad[along(axis, -after - 1, None)].sum(axis, keepdims=True)
            middle = grad[along(axis, before + 1, -after - 1)]
            grad = concatenate([first, middle, last], axis)
    return [grad]


def _wrapped(grad: Exp, axis: int, before: int, period: int) -> Exp:
    """Add up the elements that are a whole number of periods apart."""
    lead = -before % period
    whole = padded(grad, axis, lead, -(lead + grad.shape[axis]) % period)
    return whole.reshape(*grad.shape[:axis], -1, period, *grad.shape[axis + 1 :]).sum(
        axis
    )


def padded(src: Exp, axis: int, before: int, after: int) -> Exp:
    """Add zeros on one axis."""
    widths = with_item(((0, 0),) * src.ndim, axis, (before, after))
    return pad_axes(src, widths) if before or after else src
