"""Finding a function's state.

The search starts from the function and the objects among its arguments. It follows
closures, the globals and the attributes that code names, and the items of containers.
"""

import builtins
import dataclasses
import gc
import logging
import pathlib
import sys
import types
import warnings
from collections import defaultdict, deque
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from shadowref.compiling import library, slots
from shadowref.compiling.attributes import CONSTRUCTORS, Attributes
from shadowref.compiling.bytecode import Names, Use, names_in
from shadowref.compiling.slots import Slot
from shadowref.compiling.state import State
from shadowref.core import Exp, Tensor
from shadowref.core.graph import postorder
from shadowref.core.placeholder import Placeholder
from shadowref.core.recording import recorder

#: Checking more items than this at each call would take longer than most functions.
_MAX_ITEMS = 2**16
#: No computation runs these.
_NOT_SEARCHED = {"__repr__", "__init_subclass__", "__class_getitem__", "__del__"}
#: From these, everything in the process can be reached.
_CODE = type, types.ModuleType, types.FunctionType
_LAYOUT = attrgetter("shape", "strides", "dtype", "flags.writeable")


def search(box: list[Any], objects: list[Any]) -> State:
    """Find the state of the function in ``box``, where a stand-in can replace it."""
    token = recorder.set(None)  # an outer recording must not take this for a use
    try:
        finder, name = _Search(), getattr(box[0], "__name__", "self")
        finder.follow(slots.item(name, box, 0), box[0])
        for value in objects:
            finder.add(type(value).__name__, value)
        with warnings.catch_warnings(action="ignore"):  # some objects warn at any look
            return finder.finished()
    finally:
        recorder.reset(token)


def _containers_held_by(value: Any) -> set[int]:
    """Ask the garbage collector what lies in a cache, an iterator or the like."""
    found, seen = [value], {id(value)}
    for holder in islice(found, _MAX_ITEMS):  # which grows
        for item in () if isinstance(holder, _CODE) else gc.get_referents(holder):
            if id(item) not in seen:
                seen.add(id(item))
                found.append(item)
    return {id(item) for item in found if isinstance(item, list | dict)}


def _is_empty(cell: types.CellType) -> bool:
    return cell == types.CellType()


def _is_callable(slot: Slot) -> bool:
    return callable(slot.read())


def _own_attributes(node: Exp) -> tuple[str, ...]:
    """List what a user has stored in an expression of a class of their own."""
    return tuple(k for k in vars(node) if k != "_data" and not hasattr(Tensor, k))


class _Search:
    """Visits each object once. ``name`` is always what to call it in a message."""

    def __init__(self) -> None:
        self._state, self._attributes = State(), Attributes()
        self._guard = self._state.guards.add
        self._seen: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._pending: list[tuple[str, Any]] = []
        self._items_seen = 0
        #: The name of each path that was met.
        self._paths: list[str] = []
        #: The functions that have ``vars(self)``.
        self._field_readers: list[Any] = []

    def finished(self) -> State:
        """Visit all that has been added, and all that it leads to."""
        state, attributes = self._state, self._attributes
        first_doubt = None
        while self._pending:  # even in doubt, a call needs to know the containers
            while self._pending:
                self._visit(*self._pending.pop())
                first_doubt = first_doubt or state.doubt
            self._take_attributes()
        state.doubt = first_doubt
        self._check_names()
        if not self._reaches(id):
            state.integers.clear()
        state.handles_errors |= attributes.has_any_name("suppress")
        state.asks_types |= self._reaches(id) and bool(state.arrays)
        state.containers |= set(state.logs) | {
            n for n, x in self._seen.items() if isinstance(x, list | dict)
        }
        return state

    def _check_names(self) -> None:
        """Some objects are harmless unless code uses certain of their attributes."""
        state, has_any_name = self._state, self._attributes.has_any_name
        for name, generator, _ in state.generators:
            sets_state = hasattr(generator, "state") and has_any_name("state")
            if sets_state or has_any_name(*library.REWINDING_NAMES):
                state.doubt = f"it may set the state of {name}"
        if self._paths and has_any_name(*library.FILE_METHODS):
            state.doubt = f"it may use the file at {self._paths[0]}"

    def _reaches(self, *values: Any) -> bool:
        return any(id(value) in self._seen for value in values)

    def _take_attributes(self) -> None:
        attributes = self._attributes
        attributes.takes_any |= self._reaches(*library.READ_ANY_ATTRIBUTE)
        attributes.takes_any |= attributes.has_any_name(*library.ANY_ATTRIBUTE_METHODS)
        attributes.takes_fields |= self._reaches(*library.READ_ALL_FIELDS)
        for function in self._field_readers:
            owners = {
                c for c in self._classes if vars(c).get(function.__name__) is function
            }
            attributes.takes_fields_of |= owners
            attributes.takes_fields |= not owners
        attributes.takes_fields |= attributes.has_any_name("__dict__")
        if self._reaches(*library.COPY_FIELDS) or attributes.has_any_name("__class__"):
            attributes.note_names(CONSTRUCTORS)
        # ``==`` reads all the fields of two namespaces, if they have the same names.
        spaces = [x for x in self._seen.values() if type(x) is types.SimpleNamespace]
        if len({frozenset(vars(space)) for space in spaces}) < len(spaces):
            attributes.takes_fields_of.add(types.SimpleNamespace)
        for slot in attributes.named():
            self._take(slot)
        if not self._pending:  # only now is it known which lists nothing reads
            for slot in attributes.only_used_as(Use.APPENDS):
                self._take(slot, Use.APPENDS)
            # ``self.step`` may count on, if code only calls ``optimizer.step()``.
            for slot in attributes.only_used_as(Use.CALLS):
                self._guard(slot.name, partial(_is_callable, slot))

    def _take(self, slot: Slot, use: Use = Use.OTHER) -> None:
        """Guard a slot, and follow it."""
        value = self._guard(slot.name, slot.read)
        if use is Use.APPENDS and type(value) is list:
            self._state.logs[id(value)] = value, len(value)
        else:
            self.follow(slot, value)

    def follow(self, slot: Slot, value: Any) -> None:
        """Add what a slot holds."""
        self._state.slots.append(slot)
        self.add(slot.name, value)

    def add(self, name: str, value: Any) -> None:
        """Have a value visited, unless it has been."""
        if type(value) is int:
            self._state.integers.add(value)
        elif id(value) not in self._seen and not library.is_inert(value):
            self._seen[id(value)] = value
            self._pending.append((name, value))

    def _cannot_see(self, name: str, value: Any) -> None:
        self._state.containers |= _containers_held_by(value)
        what = name if callable(value) else f"{name} ({type(value).__name__})"
        self._state.doubt = f"it can reach {what}, whose state compile cannot see"
        if hasattr(type(value), "__dlpack__"):
            self._state.doubt += ". Wrap it in sr.Tensor, outside the function"

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, Exp):
            self._expression(name, value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._state.arrays.append(value)
            self._guard(name, partial(_LAYOUT, value))
        elif library.is_generator(value):
            self._state.add_generator(name, value)
        elif isinstance(value, logging.Logger):
            self._guard(name, value.getEffectiveLevel)
        elif isinstance(value, pathlib.PurePath):
            self._paths.append(name)
        elif library.is_plain_function(value):
            self._function(name, value)
        elif type(value) in library.WRAPPERS:
            self._wrapper(name, value)
        elif isinstance(value, types.ModuleType):
            self._module(name, value)
        elif isinstance(value, type):
            self._class(name, value, is_called=True)
        else:
            self._instance(name, value)

    # Code

    def _wrapper(self, name: str, wrapper: Any) -> None:
        owner = getattr(wrapper, "__self__", None)
        if isinstance(owner, np.ndarray):  # no stand-in can take its place there
            self._cannot_see(name, wrapper)
        elif library.is_generator(owner):
            self.add(name, owner)
        else:
            for key in library.WRAPPERS[type(wrapper)]:
                label = type(owner).__name__ if key == "__self__" else name
                self.add(label, getattr(wrapper, key))
        if type(wrapper) is classmethod:
            self._attributes.note_names(CONSTRUCTORS)

    def _function(self, name: str, function: Any) -> None:
        if type(function) is types.FunctionType and library.is_searchable(function):
            self._code(function)
        elif library.is_pure(function):
            for called in library.called_by(function):
                self.add(name, called)
        else:
            self._cannot_see(name, function)

    def _code(self, function: Any) -> None:
        names, label = names_in(function.__code__), function.__name__
        self._state.handles_errors |= names.handles_errors
        self._state.asks_types |= names.asks_types
        self._attributes.takes_any |= names.matches_classes
        if names.reads_own_fields:
            self._field_readers.append(function)
        for name, use in names.attributes.items():
            self._attributes.note_names([name], use)
        self._globals(function, names)
        self._closure(function, names)
        for key in "__code__", "__defaults__", "__kwdefaults__":
            if getattr(function, key):
                self._take(slots.attribute(f"{label}.{key}", function, key))
        self._fields(label, vars(function), type(function))

    def _globals(self, function: Any, names: Names) -> None:
        self._state.containers.add(id(function.__globals__))
        for name, use in names.globals.items():
            self._take(slots.entry(name, function.__globals__, name), use)
            if name not in function.__globals__:
                self.add(name, vars(builtins).get(name))
        for module in names.imports:
            if module.startswith("."):
                self._state.doubt = f"{function.__name__} has a relative import in it"
            for name in module, module.partition(".")[0]:
                self._take(slots.entry(name, sys.modules, name))

    def _closure(self, function: Any, names: Names) -> None:
        cells = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            if _is_empty(cell):
                self._guard(name, partial(_is_empty, cell))
            elif name == "__class__":  # which ``super()`` needs
                self._class(name, cell.cell_contents, is_called=False)
            else:
                slot = slots.attribute(name, cell, "cell_contents")
                self._take(slot, names.cells.get(name, Use.OTHER))

    def _module(self, name: str, module: types.ModuleType) -> None:
        members = vars(module)
        self._state.containers.add(id(members))
        if not library.is_pure_module(module):
            self._guard(name, partial(len, members))
        for key in list(members):
            if not key.startswith("__"):
                slot = slots.entry(f"{module.__name__}.{key}", members, key)
                self._attributes.offer(key, slot)

    def _class(self, name: str, cls: type, is_called: bool) -> None:
        if is_called and library.is_compiled(cls) and not library.is_pure(cls):
            self._cannot_see(name, cls)
        for base in (*cls.__mro__, *type(cls).__mro__):
            if library.is_compiled(base) or library.is_pure(base):
                continue
            if not library.is_searchable(base):
                self._cannot_see(name, cls)
            elif base not in self._classes:
                self._classes.add(base)
                self._members(base)
            for key in CONSTRUCTORS & vars(base).keys() if is_called else ():
                self._take(slots.member(base, key))

    def _members(self, cls: type) -> None:
        self._guard(cls.__name__, partial(len, vars(cls)))
        for key, value in list(vars(cls).items()):
            if key in CONSTRUCTORS or not key.startswith(("__", "_abc_")):
                self._attributes.offer(key, slots.member(cls, key))
            elif dataclasses.is_dataclass(cls) and library.is_generated(value):
                self._attributes.note_names(f.name for f in dataclasses.fields(cls))
            elif callable(value) and key not in _NOT_SEARCHED:
                self._take(slots.member(cls, key))  # an operator may call it

    # Data

    def _instance(self, name: str, value: Any) -> None:
        kind = type(value)
        compiled = next(filter(library.is_compiled, kind.__mro__))
        if compiled not in library.TRANSPARENT and not isinstance(value, BaseException):
            return self._cannot_see(name, value)
        if kind is not compiled:
            self._guard(name, partial(type, value))
            self._class(name, kind, is_called=False)
        fields = self._slots(name, value)
        if kind.__dictoffset__:
            fields += self._fields(name, self._guard(name, partial(vars, value)), kind)
        for slot in fields if library.keeps_fields(kind) else ():
            self._take(slot)
        if isinstance(value, dict | list | deque | tuple | set | frozenset):
            self._container(name, value)

    def _slots(self, name: str, value: Any) -> list[Slot]:
        """Offer the attributes that a class lists in ``__slots__``."""
        found = []
        for cls in type(value).__mro__:
            for key, member in vars(cls).items():
                if type(member) is types.MemberDescriptorType and key[:2] != "__":
                    found.append(slots.attribute(f"{name}.{key}", value, key))
                    self._attributes.offer(key, found[-1], type(value))
        return found

    def _fields(self, name: str, fields: dict[str, Any], owner: type) -> list[Slot]:
        keys = self._guard(f"the attributes of {name}", partial(tuple, fields))
        self._state.containers.add(id(fields))
        found = [slots.entry(f"{name}.{key}", fields, key) for key in keys]
        for key, slot in zip(keys, found, strict=True):
            self._attributes.offer(key, slot, owner)
        return found

    def _container(self, name: str, container: Any) -> None:
        self._items_seen += len(container)
        if self._items_seen > _MAX_ITEMS:
            self._state.doubt = f"{name} makes too many items to check at each call"
            return
        if isinstance(container, tuple | frozenset):
            items = tuple(container)
        else:
            items = self._guard(name, partial(tuple, container))
        for place, item in enumerate(items):
            if isinstance(container, list | deque):
                self.follow(slots.item(name, container, place), item)
            else:
                self.add(name, item)
        if isinstance(container, dict):
            self._guard(name, partial(tuple, dict.values(container)))
            for key, value in list(dict.items(container)):
                self.follow(slots.entry(name, container, key), value)
        if isinstance(container, defaultdict):
            self.add(name, container.default_factory)

    def _expression(self, name: str, root: Exp) -> None:
        """Expressions are immutable, but for what a user has attached or defined."""
        for node in postorder(root):
            if isinstance(node, Tensor) and not isinstance(node, Placeholder):
                self._state.tensors.append(node)
            read: Any = partial(vars(node).get, "_extras")
            if not node._is_built_in:
                self._class(name, type(node), is_called=False)
                read = partial(_own_attributes, node)
            for key in self._guard(f"the attributes of {name}", read) or ():
                slot = slots.entry(f"{name}.{key}", vars(node), key)
                self._attributes.offer(key, slot, type(node))
