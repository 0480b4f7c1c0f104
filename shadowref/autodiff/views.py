"""Gradients at a tensor that was read through its views, as in ``w[0]``.

Indexing a tensor gives another tensor, not a node. But both are the same elements, so
the gradient at one collects from every view that overlaps it.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from shadowref.autodiff.adjoints import in_shape
from shadowref.autodiff.patches import Patch, are_worth_joining, is_box, joined
from shadowref.autodiff.walk import through
from shadowref.core import Exp, Shape, Tensor
from shadowref.core.building import full
from shadowref.core.indexing import selected
from shadowref.core.origins import Taken, located


class ViewGradients:
    """The gradients at the views of one tensor."""

    def __init__(self, views: Mapping[Taken, list[Exp]]) -> None:
        self._views = list(views.items())
        # Each has a row for each axis, so that NumPy's loops are the long way.
        ends = np.array(list(map(_ends, views)))
        self._firsts, self._lasts = np.ascontiguousarray(ends.transpose(1, 2, 0))

    def shares_of(self, tensor: Tensor) -> Iterator[Exp]:
        """Yield the parts of them that belong to ``tensor``."""
        base, wanted = located(tensor)
        others: list[Patch] = []
        for taken, grads in self._near(wanted):
            if taken == wanted:
                yield from (in_shape(grad, tensor.shape) for grad in grads)
            else:
                shape = tuple(map(len, taken))
                others += [Patch(taken, in_shape(grad, shape)) for grad in grads]
        for whole in _placed(others, base):
            yield in_shape(selected(whole, wanted), tensor.shape)

    def _near(self, wanted: Taken) -> list[tuple[Taken, list[Exp]]]:
        """Find the views whose ends overlap those of ``wanted``, on every axis."""
        first, last = np.array(_ends(wanted))[..., None]
        meets = ((self._firsts <= last) & (first <= self._lasts)).all(0)
        return [self._views[number] for number in np.flatnonzero(meets)]


def _ends(taken: Taken) -> tuple[list[int], list[int]]:
    return [min(r[0], r[-1]) for r in taken], [max(r[0], r[-1]) for r in taken]


def _placed(patches: list[Patch], base: Tensor) -> Iterator[Exp]:
    """Yield arrays of the shape of ``base`` that add up to the patches, among zeros."""
    boxes = [_in_its_box(*patch) for patch in patches]
    if are_worth_joining(boxes, base.size):
        yield joined(boxes, base.shape)
    else:
        yield from (_among_zeros(grad, base.shape, taken) for taken, grad in patches)


def _in_its_box(taken: Taken, grad: Exp) -> Patch:
    """Undo a view's steps and flips, within the least box around it."""
    if is_box(taken):
        return Patch(taken, grad)
    box = tuple(range(a, b + 1) for a, b in zip(*_ends(taken), strict=True))
    moved = tuple(
        range(r.start - b.start, r.stop - b.start, r.step)
        for r, b in zip(taken, box, strict=True)
    )
    return Patch(box, _among_zeros(grad, tuple(map(len, box)), moved))


def _among_zeros(grad: Exp, shape: Shape, taken: Taken) -> Exp:
    """Put a gradient in its place, as that of a lazy slice is."""
    whole = full(shape, 0, grad.dtype)
    (placed,) = through(partial(selected, taken=taken), [whole], grad)
    assert placed is not None
    return placed
