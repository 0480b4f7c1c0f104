"""PyTorch's operators that sort, or that follow an index. See operators.py."""

from typing import Any

import numpy as np

import shadowref as sr
from shadowref import op
from shadowref.autodiff.adjoints import along
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.core.layers import from_last, to_last


def _with_an_axis(x: Exp) -> Exp:
    """PyTorch takes a tensor with no axes for a vector of one element."""
    return x if x.ndim else x[None]


def index(out: Any, x: Exp, indices: list[Any]) -> Exp:
    return x[tuple(slice(None) if one is None else one for one in indices)]


def index_select(out: Any, x: Exp, dim: int, places: Exp) -> Exp:
    if not places.size:
        return full(out.shape, 0, x.dtype)
    rows = _with_an_axis(x)
    before = along(dim % rows.ndim, None, None)[:-1]
    return rows[(*before, places.ravel())].reshape(out.shape)


def gather(out: Any, x: Exp, dim: int, places: Exp) -> Exp:
    if not (places.size and x.ndim and places.ndim):
        return index_select(out, x, 0, places)
    kept = [slice(None if a == dim % x.ndim else n) for a, n in enumerate(places.shape)]
    return sr.take_along_axis(x[tuple(kept)], places, dim)


def index_put(out: Any, x: Exp, indices: list[Any], values: Exp, adds: bool) -> Any:
    """Index the elements' own positions, to see where each value goes."""
    values, (first, *others) = in_dtype(values, x.dtype), indices
    if any(one is not None and one.dtype == bool for one in indices):
        if others or adds or values.ndim:
            return NotImplemented
        mask = first.reshape(*first.shape, *[1] * (x.ndim - first.ndim))
        return op.where(mask, values, x)
    places = index(out, sr.arange(x.size).reshape(x.shape), indices)
    updates = sr.broadcast_to(
        values.reshape(values.shape[-places.ndim :]), places.shape
    )
    write = sr.scatter_add if adds else _overwritten
    return write(x.ravel(), places.ravel(), updates.ravel()).reshape(x.shape)


def index_fill(out: Any, x: Exp, dim: int, places: Exp, value: Any) -> Exp:
    rows = _with_an_axis(x)
    extent, after = rows.shape[dim], rows.ndim - 1 - dim % rows.ndim
    chosen = sr.scatter(
        full((extent,), 0, np.dtype(bool)), sr.arange(extent)[places.ravel()], True
    )
    new = in_dtype(value, x.dtype) if isinstance(value, Exp) else x.dtype.type(value)
    return op.where(chosen.reshape(extent, *[1] * after), new, rows).reshape(x.shape)


def scatter(
    out: Any, x: Exp, dim: int, places: Exp, src: Any, *, reduce: str | None = None
) -> Any:
    if reduce not in (None, "add", "sum"):
        return NotImplemented
    if not places.size:
        return x
    updates = _with_an_axis(src) if isinstance(src, Exp) else x.dtype.type(src)
    write = sr.scatter_add if reduce else _overwritten
    return write(_with_an_axis(x), _with_an_axis(places), updates, dim).reshape(x.shape)


def _overwritten(x: Exp, places: Exp, updates: Any, dim: int = 0) -> Exp:
    """In PyTorch, an update that a later one replaces gets a gradient all the same."""
    if not (is_float(x.dtype) and isinstance(updates, Exp) and places.size):
        return sr.scatter(x, places, updates, dim)
    used = updates[tuple(map(slice, places.shape))]

    def rule(grad: Exp) -> list[Exp]:
        return [sr.scatter(grad, places, 0, dim), gather(places, grad, dim, places)]

    return sr.custom_vjp(sr.scatter(x, places, used, dim), [x, used], rule)


def sort(
    out: Any, x: Exp, *, dim: int, descending: bool, stable: bool | None = None
) -> tuple[Exp, ...]:
    return _first(out, x, _with_an_axis(x).shape[dim], dim, descending, bool(stable))


def topk(out: Any, x: Exp, k: int, dim: int, largest: bool) -> tuple[Exp, ...]:
    return _first(out, x, k if x.ndim else 1, dim, largest, is_stable=False)


def _first(
    out: Any, x: Exp, k: int, dim: int, descending: bool, is_stable: bool
) -> tuple[Exp, ...]:
    """Unless a sort is stable, PyTorch promises no order among equals."""
    axis = dim % max(x.ndim, 1)
    values = sr.SortExp(to_last(_with_an_axis(x), axis), k, descending=descending)
    values._set(_has_open_ties=not is_stable)
    results = values, values._places()
    return tuple(from_last(e, axis).reshape(out[0].shape) for e in results)
