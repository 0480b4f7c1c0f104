"""NumPy's indexing, as slices, flips, steps, lookups and a reshape."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.core import call, exp, late, ops, savers, tensor, views
from shadowref.core.selections import whole

_ALL = slice(None)


def _part(part: Any) -> Any:
    """Check one part of a key. An array of any library becomes an expression."""
    if part is None or part is ... or isinstance(part, slice | exp.Exp):
        return part
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return operator.index(part)
    if isinstance(part, list | tuple | range):
        return tensor.Tensor(part if np.size(part) else np.array(part, np.int64))
    if hasattr(part, "__dlpack__"):
        return tensor.Tensor(part)
    raise TypeError(
        "index with integers, slices, ..., None, or one array of integers, not "
        f"{type(part).__name__}"
    )


def _axes_used(part: Any) -> int:
    is_mask = isinstance(part, exp.Exp) and part.dtype.kind == "b"
    return part.ndim if is_mask else int(part is not None and part is not ...)


class Key:
    """A checked key, split into its one array, if any, and the rest."""

    def __init__(self, key: Any, shape: exp.Shape) -> None:
        parts = list(map(_part, key if isinstance(key, tuple) else (key,)))
        arrays = [i for i, part in enumerate(parts) if isinstance(part, exp.Exp)]
        if len(arrays) > 1:
            raise TypeError(
                "only one array may be an index. For one element of each row, use "
                "take_along_axis. For a lazy number, write int(e)."
            )
        spare = len(shape) - sum(map(_axes_used, parts))
        if spare < 0 or sum(part is ... for part in parts) > 1:
            raise IndexError(f"{key!r} does not index the shape {shape}")
        self.array: exp.Exp | None = parts[arrays[0]] if arrays else None
        # Beside an array, NumPy counts integers as arrays too. If anything stands
        # between two of them, the array's axes go first in the result.
        together = [
            i for i, part in enumerate(parts) if isinstance(part, int | exp.Exp)
        ]
        self.goes_first = bool(arrays) and together[-1] - together[0] >= len(together)
        #: An integer, a slice or ``None`` each. Whole slices stand in for the array.
        self.basic: list[Any] = []
        #: The first axis that the array indexes, once ``basic`` has been applied.
        self.axis = 0
        for part in parts if any(part is ... for part in parts) else [*parts, ...]:
            if isinstance(part, exp.Exp):
                self.axis = sum(not isinstance(one, int) for one in self.basic)
                self.basic += [_ALL] * _axes_used(part)
            else:
                self.basic += [_ALL] * spare if part is ... else [part]

    @property
    def is_mask(self) -> bool:
        return self.array is not None and self.array.dtype.kind == "b"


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
    return result if key.array is None else _looked_up(result, key.array, key)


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


def _looked_up(node: exp.Exp, index: exp.Exp, key: Key) -> exp.Exp:
    if index.dtype.kind not in "iu":
        raise IndexError(
            f"an array that is an index must hold integers, not {index.dtype}"
        )
    before, after = node.shape[: key.axis], node.shape[key.axis + 1 :]
    spread = (*[None] * len(before), _ALL, *[None] * len(after))
    vector = _reshaped(index, [index.size])[spread]
    found = late.take_along_axis(node, vector, key.axis)
    if key.goes_first:
        others = [axis for axis in range(node.ndim) if axis != key.axis]
        found = late.transpose(found, [key.axis, *others])
        before, after = (), before + after
    return _reshaped(found, before + index.shape + after)


def set_item(target: exp.Exp, given: Any, value: Any) -> None:
    """Carry out ``target[given] = value``."""
    memory = views.as_tensor(target)
    if memory is not None and (view := tensor.view_key(given)) is not None:
        savers.save(memory[view], "=", value)
    elif memory is not None:
        _set_where(memory, Key(given, target.shape), value)
    elif given is ... or target.kind is not exp.Kind.RVALUE:
        savers.save(target, "=", value)
    else:  # part of a concat: change a copy, and write all of it back
        copy = target.eval()
        copy[given] = value
        savers.save(target, "=", copy)


def _set_where(memory: tensor.Tensor, key: Key, value: Any) -> None:
    mask, view = key.array, memory[tuple(key.basic)]
    if mask is None or not key.is_mask:
        raise TypeError(
            "cannot assign through an array of integers. Use a mask, add rows with "
            "t += take_grad(index, rows, len(t)), or assign to t.numpy()."
        )
    masked = view.shape[key.axis : key.axis + mask.ndim]
    after = view.ndim - key.axis - mask.ndim
    if mask.shape != masked:
        raise IndexError(f"a mask of shape {mask.shape} does not fit the axes {masked}")
    if call.as_exp(value).ndim > after:
        raise TypeError(
            "t[mask] = value takes one value for all that the mask picks. For a value "
            "at each place, use t[...] = op.where(mask, values, t)."
        )
    new = savers.new_value(view, "=", value)
    savers.check_writeable(view, "=")
    chosen = ops.where(mask[(..., *[None] * after)], new, view)
    # That reads the target only to keep the rest, which does not make it an update.
    late.assign(view, chosen, None, savers.reads(view, mask, new))
