"""Stand-ins for the ndarrays that a function can reach, to see what it does with them.

A replay reads and writes an array's memory wherever shadowref did. It cannot repeat
what NumPy did, as in ``x * (w / 2)`` or ``if w[0] > 0``, and nothing tells us of that.
So for one call each array gives way to a stand-in, which reports any use but taking a
view or handing it to shadowref.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.compiling.slots import Slot, replaced_within
from shadowref.core import Exp, trees
from shadowref.core.recording import recorder
from shadowref.core.symbols import value_of

#: What tells nothing of the elements.
_DESCRIPTIONS = {"shape", "ndim", "size", "dtype", "strides", "itemsize", "nbytes"}
#: What usually gives a view. Whether it did is checked.
_VIEW_ATTRIBUTES = {"T", "mT"}
_VIEW_METHODS = {"reshape", "ravel", "transpose", "swapaxes", "squeeze", "view"}
_VIEW_FUNCTIONS = {
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.moveaxis),
    *(np.expand_dims, np.broadcast_to, np.flip),
}
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = (
    "lt le gt ge eq ne neg pos abs invert divmod rdivmod bool int float complex index "
    "contains repr str format array dlpack dlpack_device copy deepcopy reduce_ex"
)


class Watched:
    """Acts as the ndarray ``_array``, even to ``isinstance``."""

    __slots__ = ("_array", "_name")
    _array: Any
    _name: str

    def __init__(self, array: Any, name: str) -> None:
        object.__setattr__(self, "_array", array)
        object.__setattr__(self, "_name", name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._array)

    def report(self) -> None:
        """Say that NumPy has used the elements."""
        if (watching := recorder.get()) is not None:
            watching.doubt(
                f"NumPy computes with the array {self._name}. Wrap that in sr.Tensor"
            )

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Do something to the array. With an expression in it, shadowref does it."""
        if not any(isinstance(x, Exp) for x in args):
            self.report()
        result = function(*_with_arrays(args), **_with_arrays(kwargs))
        return self if result is self._array else result

    def _view(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        is_array = isinstance(result, np.ndarray)
        if is_array and (not result.size or np.may_share_memory(result, self._array)):
            return Watched(result, self._name)
        self.report()
        return result

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._array, name)
        if name in _VIEW_ATTRIBUTES:
            return self._view(lambda: found)
        if name in _VIEW_METHODS:
            return partial(self._view, found)
        if name not in _DESCRIPTIONS:
            self.report()
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        self._call(setattr, self, name, value)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self._view(operator.getitem, self._array, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        # ``w[0] -= e`` ends by assigning that view to itself.
        target = self._array[key] if type(value) is Watched else None
        interface = getattr(target, "__array_interface__", None)
        if interface is None or interface != value._array.__array_interface__:
            self.report()
        self._array[key] = _with_arrays(value)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return self._call(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in _VIEW_FUNCTIONS and args and args[0] is self:
            return self._view(function, self._array, *args[1:], **kwargs)
        if function not in (np.shape, np.ndim, np.size):
            self.report()
        return function(*_with_arrays(args), **_with_arrays(kwargs))


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: Watched, *args: Any, **kwargs: Any) -> Any:
        return self._call(getattr(self._array, name), *args, **kwargs)

    return method


for _name in [
    *_OTHERS.split(),
    *(p + n for n in _BINARY.split() for p in ("", "r", "i")),
]:
    setattr(Watched, f"__{_name}__", _delegated(f"__{_name}__"))


def _array_of(leaf: Any) -> Any:
    return leaf._array if type(leaf) is Watched else leaf


def _with_arrays(tree: Any) -> Any:
    return trees.replaced(_array_of, tree)


def real_value(leaf: Any) -> Any:
    """Return the array or the float that a stand-in stands for."""
    return value_of(_array_of(leaf))


class Substitution:
    """Puts stand-ins into slots, and takes them out again."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self._stand_ins: dict[int, Watched] = {}
        self._swaps: list[tuple[Slot, Any, Any]] = []
        for slot in slots:
            old = slot.read()
            new = replaced_within(old, partial(self._stand_in, slot.name))
            if new is not old:
                self._swaps.append((slot, old, new))

    def _stand_in(self, name: str, array: Any) -> Any:
        if type(array) is Watched or not isinstance(array, np.ndarray):
            return array
        return self._stand_ins.setdefault(id(array), Watched(array, name))

    def make(self) -> None:
        """Put the stand-ins in."""
        for slot, _, new in self._swaps:
            slot.write(new)

    def undo(self) -> None:
        """Put back what each slot held, unless the function has replaced it."""
        for slot, old, new in reversed(self._swaps):
            if slot.read() is new:
                slot.write(old)
