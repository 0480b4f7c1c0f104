"""``constant``, and the forms that have been prepared from constants.

A program is given only addresses, so that is how a form names its constants. It is
dropped when any of them dies, before that address can come to hold something else.
"""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shadowref.core import tensor
from shadowref.core.allocation import host_empty, on_new_spare_limit
from shadowref.core.exp import Exp
from shadowref.core.recording import recorder
from shadowref.core.tracking import escapes
from shadowref.core.tracking.history import Cause

#: All the forms of some constants take at most this many times their own bytes.
_MAX_GROWTH = 4
_FROZEN = Cause("sr.constant", "Use the tensor itself while it is trained")


class Form(NamedTuple):
    """Arrays that were computed from constants."""

    arrays: list[tensor.Tensor]
    addresses: list[int]
    #: The memory of those constants.
    sources: frozenset[range]


#: Threads share these with no lock, so each change is one operation on one of them.
forms: dict[Any, Form] = {}
_live: set[range] = set()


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
    source = tensor.Tensor(data)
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
    start = result._address()
    _live.add(memory := range(start, start + result.size * result.dtype.itemsize))
    weakref.finalize(result, _forget, memory).atexit = False
    return result


def _forget(memory: range) -> None:
    _live.discard(memory)
    for key, form in forms.copy().items():
        if memory in form.sources:
            forms.pop(key, None)


def keep(key: Any, arrays: list[tensor.Tensor], read: list[int]) -> Form:
    """Remember what was computed from the constants at the addresses ``read``.

    The oldest forms of those constants make room, since a program whose numbers differ
    in every run would add forms without end.
    """
    sources = _holding(read)
    form = Form(arrays, [array._address() for array in arrays], sources)
    forms[key] = form
    room = _MAX_GROWTH * sum(map(len, sources))
    for old_key, old in reversed(forms.copy().items()):
        if old.sources <= sources:
            room -= sum(array.size * array.dtype.itemsize for array in old.arrays)
            if room < 0:
                forms.pop(old_key, None)
    return form


def _holding(addresses: list[int]) -> frozenset[range]:
    """Find the constant in which each address lies."""
    memories = sorted(filter(None, _live.copy()), key=lambda memory: memory.start)
    starts = [memory.start for memory in memories]
    return frozenset(
        memories[n - 1] for n in np.searchsorted(starts, addresses, "right")
    )


on_new_spare_limit(forms.clear)  # so that set_spare_memory(0) gives everything back
