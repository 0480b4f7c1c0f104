"""Gradients at a tensor that was read through its views, as in ``w[0]``.

Indexing a tensor gives another tensor, not a node. But both are the same elements, so
the gradient at one collects from every view that overlaps it.
"""

from collections.abc import Iterator, Mapping

from shadowref.autodiff.adjoints import in_shape
from shadowref.autodiff.walk import through
from shadowref.core import Exp, Tensor
from shadowref.core.indexing import selected
from shadowref.core.origins import Taken, located


def shares_from_views(
    tensor: Tensor, views: Mapping[Taken, list[Exp]]
) -> Iterator[Exp]:
    """Yield the part of each view's gradients that belongs to ``tensor``."""
    base, wanted = located(tensor)
    for taken, grads in views.items():
        for grad in grads if all(map(_may_meet, taken, wanted)) else ():
            part = (
                grad
                if taken == wanted
                else selected(_placed(grad, base, taken), wanted)
            )
            yield in_shape(part, tensor.shape)


def _may_meet(one: range, other: range) -> bool:
    (first, last), (start, end) = (sorted((r[0], r[-1])) for r in (one, other))
    return first <= end and start <= last


def _placed(grad: Exp, base: Tensor, taken: Taken) -> Exp:
    """Put a view's gradient in its place among zeros, as that of a lazy slice is."""
    grad = in_shape(grad, tuple(map(len, taken)))
    (placed,) = through(lambda whole: selected(whole, taken), [base], grad)
    assert placed is not None
    return placed
