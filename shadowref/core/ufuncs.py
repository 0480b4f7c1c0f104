"""What NumPy's functions do when an expression is among their arguments."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shadowref.core import exp, late, ops, savers

_LAZY = {ufunc: op for ufunc, op in ops.FROM_NUMPY.items() if op in ops.CLASSIC}
#: These would call the method of their name, and so return an expression.
_CALL_A_METHOD = {
    *(np.sum, np.mean, np.var, np.std, np.max, np.min, np.amax, np.amin),
    *(np.any, np.all, np.argmax, np.argmin, np.cumsum, np.clip),
    *(np.reshape, np.squeeze, np.transpose, np.swapaxes, np.moveaxis, np.rollaxis),
}


def dispatch_function(
    function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Let a function that is no ufunc treat expressions as it does any array-like."""
    if not hasattr(function, "_implementation"):  # it was given one as like=
        return NotImplemented
    is_ours = all(issubclass(kind, exp.Exp | np.ndarray) for kind in types)
    if is_ours and function not in _CALL_A_METHOD:
        return function._implementation(*args, **kwargs)
    arrays = {
        name: (_host_memory if name == "out" else _evaluated_within)(value)
        for name, value in kwargs.items()
    }
    call = function._implementation if is_ours else function  # another library's turn
    return call(*map(_evaluated_within, args), **arrays)


def _evaluated_within(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_evaluated_within, value))
    return _evaluated(value)


def dispatch(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Stay lazy for a product or a classic op, and otherwise evaluate first."""
    build = late.matmul if ufunc is np.matmul else _LAZY.get(ufunc)
    if build is None or method != "__call__" or options.keys() - {"out"}:
        return _eagerly(ufunc, method, inputs, options)
    node = build(*inputs)
    if "out" not in options:
        return node
    (out,) = options["out"]
    savers.save(savers.destination(out), "=", node)
    return out


def _eagerly(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    if method == "at":  # writes to its first argument
        inputs = [_host_memory(inputs[0]), *inputs[1:]]
    arrays = {name: _evaluated(value) for name, value in options.items()}
    if "out" in options:
        arrays["out"] = tuple(map(_host_memory, options["out"]))
    return getattr(ufunc, method)(*map(_evaluated, inputs), **arrays)


def _evaluated(value: Any) -> Any:
    return value.numpy() if isinstance(value, exp.Exp) else value


def _host_memory(value: Any) -> Any:
    """Return the array behind a target. A copy would swallow what NumPy writes."""
    return np.asarray(value, copy=False) if isinstance(value, exp.Exp) else value
