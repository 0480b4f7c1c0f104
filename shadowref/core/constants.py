"""``constant``, and the forms that have been prepared from constants.

A program is given only addresses, so that is how a form names its constants. It is
dropped when any of them dies, before that address can come to hold something else.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from shadowref.core import tensor
from shadowref.core.allocation import host_empty, on_new_spare_limit
from shadowref.core.exp import Exp
from shadowref.core.recording import recorder
from shadowref.core.tracking import escapes
from shadowref.core.tracking.history import Cause

#: The forms of a constant take at most so many times the bytes that they come from.
MAX_GROWTH = 4
_MAX_FORMS = 256
_FROZEN = Cause("sr.constant", "Use the tensor itself while it is trained")


@dataclass(eq=False)
class _Memory:
    """The bytes of one constant."""

    span: range
    #: The key of each form that reads it.
    readers: set[Any] = field(default_factory=set)
    #: For those that read no larger constant, oldest first: their share of the bytes
    #: that they come from.
    charges: dict[Any, float] = field(default_factory=dict)


class Form(NamedTuple):
    """Arrays that were computed from constants."""

    arrays: list[tensor.Tensor]
    addresses: list[int]
    sources: set[_Memory]


#: Threads share these with no lock, so each change is one operation on one of them.
forms: dict[Any, Form] = {}
_live: dict[tuple[int, int], _Memory] = {}


def constant(data: Any) -> tensor.Tensor:
    """Return a read-only tensor whose contents never change.

    Use it for trained weights. Arithmetic that depends only on constants is then done
    once and kept, for as long as they live, and not again in every evaluation.

    Parameters
    ----------
    data : Exp or array_like
        It is copied, on its own device and in row-major order, so later writes to it do
        not show. A lazy expression is evaluated. A constant is returned as it is.

    Returns
    -------
    Tensor
        Its slices are constants too, and so are its copies on other devices.

    Examples
    --------
    >>> variance = sr.constant([4.0, 16.0])
    >>> e = sr.Tensor([1.0, 2.0]) * sr.op.rsqrt(variance)
    >>> e.numpy()
    array([0.5, 0.5])
    >>> sr.make_plan(e)
    1 pass, no temporaries
    prepared 1: rsqrt float64[2] -> kept, because it depends only on constants
    pass 1: mul float64[2] -> the result
      fuses: mul
      reads: Tensor float64[2], prepared 1
    """
    if isinstance(data, tensor.Tensor) and data._is_constant():
        return data
    if (watching := recorder.get()) is not None:
        watching.doubt("it calls sr.constant, which a replay cannot. Call that outside")
    # PyTorch lends no tensor that has a gradient, but a copy can do it no harm.
    source = tensor.Tensor(data.detach() if getattr(data, "requires_grad", 0) else data)
    is_fresh = isinstance(data, Exp) and not isinstance(data, tensor.Tensor)
    result = frozen(source if is_fresh else _copy_of(source))
    result._set(_source=escapes.copied([source], _FROZEN))
    return result


def _copy_of(source: tensor.Tensor) -> tensor.Tensor:
    if source.device != "cpu":
        return source.eval("cuda")
    array = host_empty(source.shape, source.dtype)
    array[...] = source._data
    return tensor.Tensor._of(array, "cpu")


def frozen(fresh: tensor.Tensor) -> tensor.Tensor:
    """Return a constant over row-major memory to which nothing else refers."""
    if fresh.device == "cpu":
        # NumPy would let anyone unlock a view of an array, but not one of this.
        locked = fresh._data.reshape(-1).view(np.uint8).data.toreadonly()
        data = np.frombuffer(locked, fresh.dtype).reshape(fresh.shape)
    else:
        data = replace(fresh._data, writeable=False)
    result = tensor.Tensor._of(data, fresh.device)
    result._set(_is_frozen=True, _source=fresh._source)
    if size := result.size * result.dtype.itemsize:
        start, level = result._address(), size.bit_length() - 1
        # No other constant of about this size starts in the same 2**level bytes.
        _live[place := (level, start >> level)] = _Memory(range(start, start + size))
        weakref.finalize(result, _forget, place).atexit = False
    return result


def _holding(address: int) -> _Memory:
    """Find the constant in which an address lies."""
    places = ((n, (address >> n) - back) for n in range(64) for back in range(3))
    return next(m for m in map(_live.get, places) if m and address in m.span)


def _forget(place: tuple[int, int]) -> None:
    for key in _live.pop(place).readers.copy():
        _drop(key)


def _drop(key: Any) -> None:
    form = forms.pop(key, None)
    for memory in () if form is None else form.sources:
        memory.readers.discard(key)
        memory.charges.pop(key, None)


def keep(key: Any, arrays: list[tensor.Tensor], read: list[int]) -> Form:
    """Remember what was computed from the constants at the addresses ``read``.

    The oldest forms of the largest of them make room, since a program whose numbers
    differ in every run would add forms without end.
    """
    sources = set(map(_holding, read))
    for memory in sources:
        memory.readers.add(key)
    form = forms[key] = Form(arrays, [array._address() for array in arrays], sources)
    charges = max(sources, key=lambda memory: len(memory.span)).charges
    size = sum(array.size * array.dtype.itemsize for array in arrays)
    charges[key] = size / sum(len(memory.span) for memory in sources)
    kept = charges.copy()
    total = sum(kept.values())
    for count, (old, charge) in zip(
        range(len(kept), 1, -1), kept.items(), strict=False
    ):
        if total <= MAX_GROWTH and count <= _MAX_FORMS:
            break
        _drop(old)
        total -= charge
    return form


def drop_all() -> None:
    """Forget every form, as ``set_spare_memory`` does."""
    for key in forms.copy():
        _drop(key)


on_new_spare_limit(drop_all)
