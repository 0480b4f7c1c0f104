"""NumPy's indexing, as slices, flips, steps, lookups and a reshape."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.core import call, exp, late, ops, savers, tensor, views
from shadowref.core.indices import row_major_strides
from shadowref.core.selections import whole
from shadowref.core.tracking import updates

_ALL = slice(None)
#: A mask of rows with this many elements writes only the rows that it picks.
_LONG_ROW = 16


def _part(part: Any) -> Any:
    """Check one part of a key. An array of any library becomes an expression."""
    if isinstance(part, slice) and tensor.has_lazy_end(part):
        raise TypeError(
            "a slice's ends decide a shape, so they cannot be tensors. For t[n : n + "
            "2], write t[n + sr.arange(2)]. For a cache's t[:n], see attention's "
            "lengths."
        )
    if part is None or part is ... or isinstance(part, slice | exp.Exp):
        return part
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return operator.index(part)
    if isinstance(part, list | tuple | range):
        return tensor.Tensor(part if np.size(part) else np.array(part, np.int64))
    if hasattr(part, "__dlpack__"):
        return tensor.Tensor(part)
    raise TypeError(
        "index with integers, slices, ..., None, or arrays of integers, not "
        f"{type(part).__name__}"
    )


def _axes_used(part: Any) -> int:
    is_mask = isinstance(part, exp.Exp) and part.dtype.kind == "b"
    return part.ndim if is_mask else int(part is not None and part is not ...)


class Key:
    """A checked key, split into its arrays and the rest."""

    def __init__(self, key: Any, shape: exp.Shape) -> None:
        parts = list(map(_part, key if isinstance(key, tuple) else (key,)))
        self.arrays = [part for part in parts if isinstance(part, exp.Exp)]
        self.is_mask = any(array.dtype.kind == "b" for array in self.arrays)
        if self.is_mask and len(self.arrays) > 1:
            raise TypeError("a mask must be the only array in a key. Use op.where.")
        spare = len(shape) - sum(map(_axes_used, parts))
        if spare < 0 or sum(part is ... for part in parts) > 1:
            raise IndexError(f"{key!r} does not index the shape {shape}")
        #: An integer, a slice or ``None`` each. Whole slices stand in for the arrays.
        self.basic: list[Any] = []
        #: The axes that the arrays index, once ``basic`` has been applied.
        self.axes: list[int] = []
        starts = []
        for part in parts if any(part is ... for part in parts) else [*parts, ...]:
            if isinstance(part, exp.Exp):
                starts.append(sum(not isinstance(one, int) for one in self.basic))
                self.axes += range(starts[-1], starts[-1] + _axes_used(part))
                self.basic += [_ALL] * _axes_used(part)
            else:
                self.basic += [_ALL] * spare if part is ... else [part]
        # Beside an array, NumPy counts integers as arrays too. If anything stands
        # between two of them, the arrays' axes go first in the result.
        together = [i for i, p in enumerate(parts) if isinstance(p, int | exp.Exp)]
        are_together = starts and together[-1] - together[0] < len(together)
        #: Where the result has the arrays' axes.
        self.axis = starts[0] if are_together else 0

    def order(self, ndim: int) -> tuple[int, ...] | None:
        """Return a transpose that puts the arrays' axes where the result has them."""
        others = [axis for axis in range(ndim) if axis not in self.axes]
        order = [*others[: self.axis], *self.axes, *others[self.axis :]]
        return None if order == sorted(order) else tuple(order)

    def flat_index(self, extents: exp.Shape) -> exp.Exp:
        """Return one index that counts through the arrays' axes in row-major order."""
        for array in self.arrays:
            if array.dtype.kind not in "iu":
                raise IndexError(
                    f"an array that is an index must hold integers, not {array.dtype}"
                )
        if len(self.arrays) == 1:
            return self.arrays[0]
        shapes = [array.shape for array in self.arrays]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(
                f"indices of the shapes {shapes} do not broadcast"
            ) from None
        # Looking each index up checks it, and counts a negative one from the end.
        axes = zip(self.arrays, extents, row_major_strides(extents), strict=True)
        first, *others = ((late.arange(n) * step)[array] for array, n, step in axes)
        return sum(others, first)  # type: ignore[no-any-return]


def get_item(node: exp.Exp, given: Any) -> exp.Exp:
    """Carry out ``node[given]``."""
    key = Key(given, node.shape)
    if key.is_mask:
        raise TypeError(
            "e[mask] is refused, because its length would depend on the data. Use "
            "op.where(mask, e, 0), or evaluate first: e.numpy()[mask]. For "
            "t[mask] *= 2, write t[...] = op.where(mask, t * 2, t)."
        )
    result = _basic(node, key.basic)
    if order := key.order(result.ndim):
        result = result.transpose(order)
    return _looked_up(result, key) if key.arrays else result


def _basic(node: exp.Exp, parts: list[Any]) -> exp.Exp:
    if (memory := views.as_tensor(node)) is not None:
        return memory[tuple(parts)]
    axes = iter(whole(node))
    taken, shape = [], []
    for part in parts:
        along = range(1) if part is None else _taken(next(axes), part)
        taken += [] if part is None else [along]
        shape += [] if isinstance(part, int) else [len(along)]
    return _reshaped(selected(node, taken), shape)


def _taken(axis: range, part: int | slice) -> range:
    if isinstance(part, slice):
        return axis[part]
    if not -len(axis) <= part < len(axis):
        raise IndexError(f"index {part} is outside an axis of extent {len(axis)}")
    return range(axis[part], axis[part] + 1)


def selected(node: exp.Exp, taken: Sequence[range]) -> exp.Exp:
    """Keep some positions on each axis, lazily."""
    ends = [sorted((along[0], along[-1])) if along else (0, -1) for along in taken]
    box = tuple(range(first, last + 1) for first, last in ends)
    if box != whole(node):
        node = late.slice(node, [r.start for r in box], [r.stop for r in box])
    for axis, along in enumerate(taken):
        if along.step < 0:
            node = late.flip(node, axis)
    steps = [abs(along.step) if len(along) > 1 else 1 for along in taken]
    return late.subsample(node, steps) if max(steps, default=1) > 1 else node


def _reshaped(node: exp.Exp, shape: Sequence[int]) -> exp.Exp:
    return node if node.shape == tuple(shape) else late.reshape(node, shape)


def _around(node: exp.Exp, key: Key) -> tuple[exp.Shape, exp.Shape, exp.Shape]:
    """Cut a shape before and after the arrays' axes, which lie together."""
    end = key.axis + len(key.axes)
    return node.shape[: key.axis], node.shape[key.axis : end], node.shape[end:]


def _looked_up(node: exp.Exp, key: Key) -> exp.Exp:
    before, extents, after = _around(node, key)
    index = key.flat_index(extents)
    vector = _reshaped(index, [*[1] * len(before), index.size, *[1] * len(after)])
    table = _reshaped(node, (*before, math.prod(extents), *after))
    found = late.take_along_axis(table, vector, key.axis)
    updates.as_snapshot(found, "e[index]", "Call .eval() on it before the update.")
    return _reshaped(found, before + index.shape + after)


def set_item(target: exp.Exp, given: Any, value: Any) -> None:
    """Carry out ``target[given] = value``."""
    memory = views.as_tensor(target)
    if memory is not None and (view := tensor.view_key(given)) is not None:
        savers.save(memory[view], "=", value)
    elif memory is not None:
        key = Key(given, target.shape)
        part = memory[(*key.basic, ...)]
        if order := key.order(part.ndim):
            part = part._transposed(order)
        savers.check_writeable(part, "=")
        (_set_where if key.is_mask else _set_at)(part, key, value)
    elif given is ... or target.kind is not exp.Kind.RVALUE:
        savers.save(target, "=", value)
    else:  # part of a concat: change a copy, and write all of it back
        copy = target.eval()
        copy[given] = value
        savers.save(target, "=", copy)


def _set_at(view: tensor.Tensor, key: Key, value: Any) -> None:
    before, extents, after = _around(view, key)
    index, extent = key.flat_index(extents), math.prod(extents)
    new = savers.conformed(value, before + index.shape + after, view.dtype)
    rows = _reshaped(new, (*before, index.size, *after))
    valid = range(-extent * (index.dtype.kind == "i"), extent)
    _assign(view, late.put(view, index, rows, key.axis, valid), index, new)


def _set_where(view: tensor.Tensor, key: Key, value: Any) -> None:
    (mask,), (before, masked, after) = key.arrays, _around(view, key)
    if mask.shape != masked:
        raise IndexError(f"a mask of shape {mask.shape} does not fit the axes {masked}")
    if call.as_exp(value).ndim > len(after):
        raise TypeError(
            "t[mask] = value takes one value for all that the mask picks. For a value "
            "at each place, use t[...] = op.where(mask, values, t)."
        )
    if math.prod(after) < _LONG_ROW or not masked:
        new = savers.new_value(view, "=", value)
        _assign(
            view, ops.where(mask[(..., *[None] * len(after))], new, view), mask, new
        )
        return
    # The index that is one past the end writes nothing.
    index = ops.where(mask.ravel(), late.arange(mask.size), mask.size)
    new = savers.conformed(value, (*before, mask.size, *after), view.dtype)
    _assign(view, late.put(view, index, new, key.axis, range(mask.size + 1)), mask, new)


def _assign(view: tensor.Tensor, node: exp.Exp, *given: exp.Exp) -> None:
    """``node`` reads the target only to keep the rest, so this is no update."""
    late.assign(view, call.in_dtype(node, view.dtype), None, savers.reads(view, *given))
