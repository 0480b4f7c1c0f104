"""NumPy's functions that only cut an array up, and put it together again."""

import itertools
from collections.abc import Sequence

import numpy as np

from shadowref.autodiff.adjoints import along
from shadowref.core import Call, Exp, Operand, Tensor
from shadowref.core.call import is_several
from shadowref.core.indices import with_item
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.layout.concatenate.reference import concatenate


def split(
    src: Operand, indices_or_sections: int | Sequence[int], axis: int = 0
) -> list[Exp]:
    """Cut an axis into so many equal parts, or before each of some positions.

    PyTorch's ``split`` takes the parts' sizes instead. The parts of a tensor are views.

    Examples
    --------
    >>> [part.tolist() for part in sr.split([1, 2, 3, 4], 2)]
    [[1, 2], [3, 4]]
    """
    call = Call("split")
    source = call.as_stored("src", src)
    axis = call.axis("axis", axis, source.ndim)
    extent = source.shape[axis]
    if is_several(indices_or_sections):
        cuts = [0, *call.integers("indices_or_sections", indices_or_sections), extent]
    else:
        parts = call.integer("indices_or_sections", indices_or_sections, least=1)
        if extent % parts:
            raise call.error(f"an axis of {extent} does not make {parts} equal parts")
        cuts = [n * extent // parts for n in range(parts + 1)]
    return [source[along(axis, *ends)] for ends in itertools.pairwise(cuts)]


def roll(
    src: Operand, shift: int | Sequence[int], axis: int | Sequence[int] | None = None
) -> Exp:
    """Move the elements along some axes. Those that fall off the end come round again.

    With no ``axis`` they move along ``src.ravel()``.

    Examples
    --------
    >>> sr.roll([1, 2, 3], 1).numpy()
    array([3, 1, 2])
    """
    call = Call("roll")
    source = call.as_stored("src", src)
    rolled = source.ravel() if axis is None else source
    shifts, axes = (
        call.integers("shift", shift),
        call.integers("axis", 0 if axis is None else axis),
    )
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise call.error(f"shift={shift} and axis={axis} have different lengths")
    for places, given in np.broadcast(np.array(shifts, object), axes):
        one = call.axis("axis", given, rolled.ndim)
        cut = -places % max(rolled.shape[one], 1)
        parts = rolled[along(one, cut, None)], rolled[along(one, 0, cut)]
        rolled = concatenate(parts, one)
    return rolled.reshape(source.shape)


def repeat(src: Operand, repeats: int | Sequence[int], axis: int | None = None) -> Exp:
    """Repeat each element along an axis, or with none, those of ``src.ravel()``.

    ``repeats`` is one count, or a count for each position. PyTorch calls this
    ``repeat_interleave``.

    Examples
    --------
    >>> sr.repeat([1, 2], 2).numpy()
    array([1, 1, 2, 2])
    """
    call = Call("repeat")
    source, counts = (
        call.as_stored("src", src),
        call.integers("repeats", repeats, least=0),
    )
    if axis is None:
        source = source.ravel()
    axis = call.axis("axis", axis or 0, source.ndim)
    extent, before = source.shape[axis], along(axis, None, None)
    if len(counts) == 1:
        spaced = source[(*before, None)]
        copies = broadcast_to(spaced, with_item(spaced.shape, axis + 1, counts[0]))
        return copies.reshape(with_item(source.shape, axis, extent * counts[0]))
    if len(counts) != extent:
        raise call.error(f"repeats has {len(counts)} counts, for an axis of {extent}")
    places = Tensor(np.repeat(np.arange(extent), counts)).to(source.device)
    return source[(*before[:-1], places)]
