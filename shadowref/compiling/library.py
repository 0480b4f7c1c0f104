"""The functions and types of other libraries that are known to keep no state.

Python code is searched for the state that it reaches. Compiled code cannot be, so it is
either listed here, or a reason to run the function.
"""

import collections
import copy
import dataclasses
import enum
import functools
import operator
import pathlib
import random
import re
import sys
import types
from typing import Any

import numpy as np

from shadowref.core import Op, ops
from shadowref.core.dtypes import BFLOAT16, CODES
from shadowref.core.symbols import Symbol

#: Their results depend only on their arguments. The last two only print.
_PURE_PACKAGES = {
    *("shadowref", "numpy", "ml_dtypes", "builtins", "abc", "bisect", "cmath"),
    *("collections", "contextlib", "copy", "dataclasses", "enum", "functools", "heapq"),
    *("itertools", "math", "numbers", "operator", "re", "string", "types", "typing"),
    *("logging", "warnings"),
}
#: The exceptions among their functions and classes.
_IMPURE = {
    "builtins": "__import__ breakpoint compile eval exec globals input locals "
    "memoryview open",
    "numpy": "datetime64 fromfile fromregex genfromtxt load loadtxt memmap save "
    "savetxt savez savez_compressed set_printoptions seterr",
    "shadowref": "get_num_threads set_num_threads set_spare_memory",
}

#: They hold nothing that can change.
_ATOMS = (
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.CodeType),
    *(bool, int, float, complex, str, bytes, range, slice, re.Pattern),
)
_INERT: tuple[Any, ...] = (
    *(np.number, np.bool, np.str_, np.dtype),
    *(dtype.type for dtype in (BFLOAT16, *CODES)),
    *(types.GenericAlias, types.UnionType, Symbol),
    *(types.MemberDescriptorType, types.GetSetDescriptorType),
    *(types.WrapperDescriptorType, types.MethodDescriptorType),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
#: The compiled types whose whole contents the search can see.
TRANSPARENT = {
    *(object, types.SimpleNamespace, int, float, str, tuple, list, set, frozenset),
    *(dict, collections.OrderedDict, collections.defaultdict, collections.deque),
}
#: Wrappers, and the attributes that hold what they call.
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    types.BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
}
GENERATORS = np.random.Generator, np.random.BitGenerator, np.random.RandomState
#: With these, a function can draw numbers and leave a generator as it found it.
REWINDING_NAMES = {"seed", "bit_generator", "setstate", "set_state", "deepcopy"}
#: With these, a path leads to a file.
FILE_METHODS = set(dir(pathlib.Path)) - set(dir(pathlib.PurePath))
#: These methods are to an object what ``getattr`` and its kin are.
ANY_ATTRIBUTE_METHODS = "__getattribute__", "__getattr__", "__setattr__", "__delattr__"
#: These read any attribute of an object, whether or not the code names it.
READ_ANY_ATTRIBUTE = (
    *(getattr, setattr, delattr, dir),
    *(operator.attrgetter, operator.methodcaller),
)
#: These make another instance out of all of an instance's own attributes.
COPY_FIELDS = dataclasses.replace, copy.copy, copy.deepcopy
READ_ALL_FIELDS = *COPY_FIELDS, vars, dataclasses.asdict, dataclasses.astuple
#: Classes whose methods read attributes that the user's code need not name.
_KEEP_FIELDS = "collections", "contextlib", "functools", "numpy", "shadowref"
_FUNCTION_TYPES = "function", "cython_function_or_method", type(np.sum).__name__
_GENERATED = {
    f"__{name}__"
    for name in ["eq", "hash", "lt", "le", "gt", "ge", "setattr", "delattr"]
}
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def module_of(value: Any) -> str:
    """Name the module whose code a function or a class runs."""
    if type(value) is types.FunctionType:  # functools.wraps changes its ``__module__``
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def _package_of(value: Any) -> str:
    return module_of(value).partition(".")[0].lstrip("_")


def is_pure(value: Any) -> bool:
    """Tell whether a function or a class is one that needs no search."""
    package, name = _package_of(value), getattr(value, "__name__", None)
    if (package, name) == ("argparse", "Namespace"):
        return True
    is_random = module_of(value).startswith("numpy.random")
    is_exception = is_random or name in _IMPURE.get(package, "").split()
    return package in _PURE_PACKAGES and not is_exception


def is_plain_function(value: Any) -> bool:
    """Tell a function, in any language, from a method or another object."""
    if type(value) is types.BuiltinFunctionType:
        return isinstance(value.__self__, types.ModuleType | types.NoneType)
    return type(value).__name__ in _FUNCTION_TYPES


def called_by(function: Any) -> list[Any]:
    """List what a library's function holds, which may be a user's that it wraps."""
    if _package_of(function) in ("numpy", "shadowref"):  # the rest is their own
        return [getattr(function, "__wrapped__", None)]
    return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]


def is_generated(method: Any) -> bool:
    """Tell a method that ``dataclasses`` wrote, which only reads the fields."""
    code = getattr(method, "__code__", None)
    return bool(code and code.co_filename == "<string>" and code.co_name in _GENERATED)


def is_pure_module(module: types.ModuleType) -> bool:
    """Tell whether a module belongs to one of the packages that are listed here."""
    return module.__name__.partition(".")[0] in _PURE_PACKAGES


def is_searchable(value: Any) -> bool:
    """Tell whether a Python function or class is one to search, as the user's are."""
    package = module_of(value).partition(".")[0]
    return package not in sys.stdlib_module_names and package not in _PURE_PACKAGES


def is_inert(value: Any) -> bool:
    """Tell whether nothing in an object can change a result."""
    if isinstance(value, np.ufunc):  # np.frompyfunc makes one that calls anything
        return not value.__name__.endswith("(vectorized)")
    is_stream = value is sys.stdout or value is sys.stderr
    is_an_op = isinstance(value, Op) and ops.is_built_in(value)
    return type(value) in _ATOMS or isinstance(value, _INERT) or is_stream or is_an_op


def is_generator(value: Any) -> bool:
    """Tell whether it makes random numbers from a state that can be compared."""
    return isinstance(value, GENERATORS) or type(value) is random.Random


def is_compiled(cls: type) -> bool:
    """Tell a type that is written in C from one that a ``class`` statement made."""
    is_static = cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE
    return bool(is_static) or type(vars(cls).get("__new__")) is type(len)


def keeps_fields(cls: type) -> bool:
    """Tell whether a library's own methods read the attributes of its instances."""
    return issubclass(cls, enum.Enum) or any(
        _package_of(base) in _KEEP_FIELDS and not is_compiled(base)
        for base in cls.__mro__
    )
