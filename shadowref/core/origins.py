"""Which elements of which tensor a view shows. Gradients follow this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from shadowref.core.tensor import Tensor

#: The positions that a view shows on each axis of its base.
Taken: TypeAlias = tuple[range, ...]
#: A tensor that is no view, and then the keys that lead from it to a view.
Origin: TypeAlias = tuple[Any, ...]

#: A longer chain of keys is merged, or ``t = t[::-1]`` in a loop would fill the memory.
_MAX_KEYS = 8


class Permutation(tuple[int, ...]):
    """A key that reorders the axes, and so shows every element."""


def origin_of_view(parent: Tensor, key: tuple[Any, ...]) -> Origin:
    """Return the origin of ``parent[key]``. It is worked out only when asked for."""
    origin = parent._origin or (parent,)
    if len(origin) > _MAX_KEYS:
        origin = origin[0], _Merged(_followed(origin))
    return (*origin, key)


def base_of(tensor: Tensor) -> Tensor:
    """Return the tensor that this one is a view of, or else itself."""
    return tensor if tensor._origin is None else tensor._origin[0]


def located(tensor: Tensor) -> tuple[Tensor, Taken]:
    """Return a tensor's base, and the part of that which it shows."""
    return base_of(tensor), _followed(tensor._origin or (tensor,))[0]


class _Merged(tuple[Taken, list[int | None]]):
    """What :func:`_followed` gave for the first keys of a chain."""


def _followed(origin: Origin) -> tuple[Taken, list[int | None]]:
    """Return the part, and for each axis of the view its axis in the base, if any."""
    base, *keys = origin
    taken = list(map(range, base.shape))
    axes: list[int | None] = [*range(base.ndim)]
    for key in keys:
        if isinstance(key, _Merged):
            taken, axes = list(key[0]), key[1]
            continue
        if isinstance(key, Permutation):
            axes = [axes[axis] for axis in key]
            continue
        parts, old, axes = _spelt_out(key, len(axes)), iter(axes), []
        for part in parts:
            axis = None if part is None else next(old)
            if part is None or isinstance(part, slice):
                axes.append(axis)
            if axis is not None:
                kept = taken[axis][part]
                taken[axis] = kept if isinstance(kept, range) else range(kept, kept + 1)
    return tuple(taken), axes


def _spelt_out(key: tuple[Any, ...], ndim: int) -> list[Any]:
    """Replace the ``...`` in a key by whole slices."""
    spare = ndim - sum(part is not None and part is not ... for part in key)
    place = next(n for n, part in enumerate(key) if part is ...)
    return [*key[:place], *[slice(None)] * spare, *key[place + 1 :]]
