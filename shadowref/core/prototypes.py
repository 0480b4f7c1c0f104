"""Building a node by copying an earlier one.

On small arrays a constructor's checks take longer than the arithmetic. They depend only
on the operands' signatures, so they run once, and the node that passed them is kept
without its operands as a *prototype*. That builds ``a + b`` in 0.5 microseconds, where
its constructor takes 5. ``setup.py`` compiles this module.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from shadowref.core import late
from shadowref.core.dtypes import NUMPY_DTYPES
from shadowref.core.exp import Exp
from shadowref.core.ops import Op, Primitive
from shadowref.core.shortcuts import instance
from shadowref.core.tensor import Tensor
from shadowref.core.tracking.escapes import inflow_of
from shadowref.core.tracking.history import clock

#: When there are this many, they are forgotten.
_MAX_PROTOTYPES = 2**12
#: Every float of 32 bits or more holds a number below this, so none needs a check.
_SAFE_MAGNITUDE = 1e38
_SAFE_DTYPES = np.dtype(np.float32), np.dtype(np.float64)

_ORDINARY_DTYPES, _ndarray = frozenset(NUMPY_DTYPES), np.ndarray

_prototypes: dict[tuple[Any, ...], Any] = {}


def build(function: Callable[..., Exp], *arguments: Any) -> Any:
    """Return ``function(*arguments)``, for one that builds a node of them in order."""
    return _built(function, arguments, False)


def build_map(op: Op, *operands: Any) -> Any:
    """Return ``F(op, *operands)``."""
    if type(op) is not Primitive:  # a user's function might do anything
        return late.F(op, *operands)
    return _built(op, operands, True)


def _built(first: Any, arguments: tuple[Any, ...], is_op: bool) -> Any:
    parts = [first]
    for argument in arguments:
        kind = type(argument)
        if kind is float or kind is int:
            if not -_SAFE_MAGNITUDE < argument < _SAFE_MAGNITUDE:
                break
            parts.append(kind)
        elif isinstance(argument, Exp) and kind is not late.ScalarExp:
            parts.append(argument._signature or argument._sign())
        elif kind is np.ndarray and argument.dtype in _SAFE_DTYPES:
            wrapped = [Tensor(x) if x is argument else x for x in arguments]
            return _built(first, tuple(wrapped), is_op)
        else:
            break
    key = tuple(parts)
    prototype = _prototypes.get(key) if len(parts) > len(arguments) else ()
    if prototype:
        return _copied(prototype, arguments)
    function = partial(late.F, first) if is_op else first
    node = function(*arguments)
    if prototype is None:
        _remember(key, function, arguments)
    return node


def _remember(
    key: tuple[Any, ...], function: Callable[..., Exp], arguments: tuple[Any, ...]
) -> None:
    if len(_prototypes) >= _MAX_PROTOTYPES:
        _prototypes.clear()
    # A number that does not fit can widen a comparison. 1 fits everything.
    plain = tuple([x if isinstance(x, Exp) else type(x)(1) for x in arguments])
    _prototypes[key] = _prototype(function(*plain), plain)


def _prototype(node: Exp, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Say how to make ``node`` from other arguments. Return () if there is no way.

    Each operand must be the argument in its place, or the scalar made from it.
    """
    node._sign()
    names = [name for name, value in vars(node).items() if isinstance(value, Exp)]
    if not len(names) == len(node._operands) == len(arguments):
        return ()
    scalars: list[tuple[int, str, dict[str, Any], dict[str, Any]]] = []
    for place, (name, argument) in enumerate(zip(names, arguments, strict=True)):
        written, operand = vars(node)[name], node._operands[place]
        if type(operand) is late.ScalarExp and operand.dtype in _SAFE_DTYPES:
            operand._sign()
            scalars.append((place, name, vars(written).copy(), vars(operand).copy()))
        elif written is not argument or operand is not argument:
            return ()
    attributes = {**vars(node), **dict.fromkeys([*names, "_operands"])}
    return type(node), attributes, tuple(names), tuple(scalars)


def _copied(prototype: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    cls, common, names, scalars = prototype
    attributes, operands = common.copy(), arguments
    for place, name in enumerate(names):
        attributes[name] = arguments[place]
    # A map keeps a number twice: weak as it was written, and in the operation's dtype.
    for place, name, weak, typed in scalars:
        number, weak, typed = arguments[place], weak.copy(), typed.copy()
        weak["scalar"] = typed["_written"] = number
        typed["scalar"] = typed["dtype"].type(number)
        attributes[name] = instance(late.ScalarExp, weak)
        scalar = instance(late.ScalarExp, typed)
        operands = (*operands[:place], scalar, *operands[place + 1 :])
    attributes["_operands"], attributes["_built_at"] = operands, clock.now
    return instance(cls, attributes)


def wrapped_arrays(values: Iterable[Any]) -> list[Any]:
    """Wrap the ndarrays among many values, copying the tensor before where it is alike.

    That takes a third of the time of ``Tensor(array)`` and its signature.
    """
    results: list[Any] = []
    common: dict[str, Any] = {}
    last: Any = None
    for value in values:
        if type(value) is not _ndarray or value.dtype not in _ORDINARY_DTYPES:
            results.append(value)
            continue
        layout = value.dtype, value.shape, value.strides, value.flags.aligned
        if layout != last:
            first = Tensor(value)
            first._sign()
            common, last = first.__dict__, layout
        attributes = common.copy()
        attributes["_data"], attributes["_inflow"] = value.view(), inflow_of(value)
        results.append(instance(Tensor, attributes))
    return results


def with_new_axis(parts: Iterable[Exp], axis: int) -> list[Exp]:
    """Give each of many parts an axis of extent 1, as ``stack`` does."""
    key = (*[slice(None)] * axis, None, ...)
    results: list[Exp] = []
    signatures: dict[Any, Any] = {}
    for part in parts:
        if type(part) is Tensor:
            view, before = part._view(key), part._signature or part._sign()
            view._show(part, key)
            if before not in signatures:
                signatures[before] = view._sign()
            view.__dict__["_signature"] = signatures[before]
            results.append(view)
        else:
            results.append(part[key])
    return results
