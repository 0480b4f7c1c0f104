"""Sorting a call's arguments into tensors, floats, and what it is recorded for.

Every replay starts here. ``setup.py`` compiles this module.
"""

from collections import OrderedDict
from dataclasses import fields, replace
from types import MethodType
from typing import Any

import numpy as np

from shadowref.backends.evaluation import compute
from shadowref.core import Exp, Tensor, dtypes, trees, views
from shadowref.core.shortcuts import instance
from shadowref.core.symbols import Symbol
from shadowref.core.tracking import notes
from shadowref.core.tracking.escapes import inflow_of
from shadowref.core.tracking.history import Cause

COMPILED = Cause(
    "a function under sr.compile, whose arguments and results are evaluated",
    "Compile the whole step, with grad inside it, and not its parts",
)
_BY_VALUE = type(None), bool, int, str, bytes, range
#: What arrays of other libraries have.
_ARRAY_PROTOCOLS = "__array__", "__dlpack__", "__cuda_array_interface__"
_MAX_DEPTH = 100
_ndarray = np.ndarray
_NATIVE_DTYPES = frozenset(dtypes.NUMPY_DTYPES)


def is_array(value: Any) -> bool:
    """Tell whether a value is an expression, or any library's array."""
    if isinstance(value, Exp | np.ndarray):
        return True
    has_protocol = any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS)
    return has_protocol and not isinstance(value, np.generic | Symbol)


def is_float(value: Any) -> bool:
    """Tell whether a value is one that may change with no new recording."""
    return type(value) is float or isinstance(value, np.floating)


def as_tensor(value: Any) -> Any:
    """Wrap an array, or a view of one. A lazy expression is evaluated."""
    if not isinstance(value, Exp):
        borrowed = Tensor(value)
        borrowed._set(_is_borrowed=True)
        return borrowed
    memory = views.as_tensor(value)
    if memory is not None:
        return memory
    (copy,) = compute([value], None, COMPILED)
    # A write to the copy would be lost, so it must be refused.
    if copy.device == "cuda":
        copy._set(_data=replace(copy._data, writeable=False))
    else:
        copy._data.flags.writeable = False
    return copy


def _borrowed(array: Any) -> Any:
    """Do as ``as_tensor`` does for a plain ndarray, in a quarter of the time."""
    attributes = {
        "_data": array.view(),
        "_device": "cpu",
        "_inflow": inflow_of(array),
        "_is_borrowed": True,
        "dtype": array.dtype,
        "shape": array.shape,
        "size": array.size,
    }
    return instance(Tensor, attributes)


class Arguments:
    """The arguments of one call, in the order in which ``trees.mapped`` meets them."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Any] = []
        self.regions: list[Any] = []
        self.addresses: list[int] = []
        self.floats: list[Any] = []
        #: Whatever else has state of its own, such as the ``self`` of a method.
        self.objects: list[Any] = []
        #: Each list and dict, once.
        self.containers: list[Any] = []
        #: Equal for calls that can share a recording.
        self.key: list[Any] = [len(args)]
        self._places: dict[int, int] = {}
        self._numbers: dict[int, int] = {}
        for value in args:
            self._add(value, 0)
        if kwargs:
            self._add(kwargs, 0)

    def tensors_by_id(self) -> dict[int, Any]:
        """Give the tensor of each array that was given, by that array's ``id``."""
        return {key: self.tensors[place] for key, place in self._places.items()}

    def _number(self, container: Any) -> Any:
        """Number a list or a dict, since the same one may be given twice."""
        number = self._numbers.setdefault(id(container), len(self.containers))
        if number == len(self.containers):
            self.containers.append(container)
        return number

    def _add(self, value: Any, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise ValueError(
                "compile: a list or a dict among the arguments holds itself"
            )
        kind = type(value)
        if kind is Tensor or kind is _ndarray:
            self._add_array(value)
        elif kind is float:
            self.key.append(kind)
            self.floats.append(value)
        elif kind is dict or kind is OrderedDict:
            self.key += kind, len(value), self._number(value)
            for name, item in value.items():
                self.key.append(name if type(name) is str else self._constant(name))
                self._add(item, depth + 1)
        elif kind is list or kind is tuple or trees.is_plain_container(value):
            self.key += kind, len(value)
            if kind is list:
                self.key.append(self._number(value))
            elif kind is not tuple:  # it may have methods
                self.objects.append(kind)
            for item in value:
                self._add(item, depth + 1)
        elif kind in _BY_VALUE:
            self.key.append((kind, value))  # 1 == True, but they differ in type
        elif is_float(value):
            self.key.append(kind)
            self.floats.append(value)
        elif is_array(value):
            self._add_array(value)
        else:
            self.key.append(self._constant(value))

    def _add_array(self, value: Any) -> None:
        first = self._places.setdefault(id(value), len(self.tensors))
        if first < len(self.tensors):
            tensor = self.tensors[first]
        elif type(value) is Tensor:
            tensor = value
        elif type(value) is _ndarray and value.dtype in _NATIVE_DTYPES:
            tensor = _borrowed(value)
        else:
            tensor = as_tensor(value)
        region = notes.region_of(tensor)
        if region.key is None:
            # Text hashes once, and outlives a signature, which may be forgotten.
            access = "w" if tensor._is_writeable() else "r"
            region.key = region.signature.text() + access
        self.key.append(first)
        self.key.append(region.key)
        if tensor._extras or not tensor._is_built_in:  # it has attributes of the user's
            self.key.append(self._constant(tensor))
        self.tensors.append(tensor)
        self.regions.append(region)
        self.addresses.append(region.address)

    def _constant(self, value: Any) -> Any:
        """Return a key that only values share which no program could tell apart."""
        kind = type(value)
        if kind in _BY_VALUE:
            return kind, value
        if isinstance(value, float | complex | slice | np.generic | np.dtype):
            return kind, repr(value), getattr(value, "tobytes", int)()
        if kind is tuple:
            return tuple([self._constant(item) for item in value])
        if kind is MethodType:  # a new object at each look
            return kind, self._constant((value.__func__, value.__self__))
        self.objects.append(value)
        if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
            names = [field.name for field in fields(value)]
            items = [getattr(value, name) for name in names]
            items += [
                x for x in getattr(value, "__dict__", {}).items() if x[0] not in names
            ]
            return kind, self._constant(tuple(items))
        return id(value)
