"""Sorting a call's arguments into tensors, floats, and what it is recorded for."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shadowref.core import Exp, Placeholder, Tensor, views
from shadowref.core.shortcuts import address_of
from shadowref.core.symbols import Symbol

_FLOATS, _DICTS = (float, np.floating), (dict, OrderedDict)
#: What arrays of other libraries have.
_ARRAY_PROTOCOLS = "__array__", "__dlpack__", "__cuda_array_interface__"


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copy nested tuples, lists and dicts, with ``change`` applied to all else."""
    if type(value) in _DICTS:
        return type(value)({key: mapped(item, change) for key, item in value.items()})
    if type(value) is list or type(value) is tuple:
        return type(value)([mapped(item, change) for item in value])
    if _is_named_tuple(value):
        return value._make([mapped(item, change) for item in value])
    return change(value)


def leaves_of(value: Any) -> list[Any]:
    """List all that ``mapped`` would change."""
    leaves: list[Any] = []
    mapped(value, leaves.append)
    return leaves


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


def is_array(value: Any) -> bool:
    """Tell whether a value is an expression, or any library's array."""
    if isinstance(value, Exp | np.ndarray):
        return True
    has_protocol = any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS)
    return has_protocol and not isinstance(value, np.generic | Symbol)


def is_float(value: Any) -> bool:
    """Tell whether a value is one that may change with no new recording."""
    return isinstance(value, _FLOATS)


def as_tensor(value: Any) -> Tensor:
    """Wrap an array, or a view of one. A lazy expression is evaluated."""
    if not isinstance(value, Exp):
        return Tensor(value)
    if (memory := views.as_tensor(value)) is not None:
        return memory
    copy = value.eval()
    # A write to the copy would be lost, so it must be refused.
    if isinstance(copy, Placeholder):
        return Placeholder(copy._buffer, copy._layout, writeable=False)
    if copy.device == "cuda":
        return Tensor._of(replace(copy._data, writeable=False), "cuda")
    copy._data.flags.writeable = False
    return copy


class Arguments:
    """The arguments of one call, in the order in which ``mapped`` meets them."""

    __slots__ = ("addresses", "arrays", "floats", "key")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        #: Tensors, and ndarrays, which are not wrapped unless they must be.
        self.arrays: list[Any] = []
        self.addresses: list[int] = []
        self.floats: list[Any] = []
        #: Equal for calls that can share a recording.
        self.key: list[Any] = [len(args)]
        for value in args:
            self._add(value)
        if kwargs:
            self._add(kwargs)

    def _add(self, value: Any) -> None:
        kind, key = type(value), self.key
        if kind is np.ndarray:
            flags = value.flags
            layout = value.dtype, value.shape, value.strides, flags.aligned, "cpu"
            key += layout, flags.writeable
            self.arrays.append(value)
            self.addresses.append(address_of(value))
        elif kind is Tensor:
            self._add_tensor(value)
        elif is_float(value):
            key.append(kind)
            self.floats.append(value)
        elif kind in _DICTS:
            key += kind, tuple([(type(name), name) for name in value])
            for item in value.values():
                self._add(item)
        elif kind is list or kind is tuple or _is_named_tuple(value):
            key += kind, len(value)
            for item in value:
                self._add(item)
        elif is_array(value):
            self._add_tensor(as_tensor(value))
        else:
            key.append((kind, _hashable(value)))  # 1 == True, but they differ in type

    def _add_tensor(self, tensor: Tensor) -> None:
        # Not its signature, which is another object once old ones have been forgotten.
        layout = (tensor._signature or tensor._sign()).layout
        self.key += layout, tensor._is_writeable()
        self.arrays.append(tensor)
        self.addresses.append(tensor._address())


def _hashable(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"compile: an argument of type {type(value).__name__} cannot be hashed, so "
            "a change in it would go unnoticed. Pass arrays, numbers, hashable values, "
            "or tuples, lists and dicts of them."
        ) from None
    return value
