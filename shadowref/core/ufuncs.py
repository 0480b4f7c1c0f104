"""What NumPy's functions do when an expression is among their arguments."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from shadowref.core import dtypes, exp, late, ops, savers, trees
from shadowref.core.tracking import escapes, notes

#: These only ask for a shape or take a slice, so they need no values.
_NEED_NO_VALUES = {np.shape, np.ndim, np.size, np.flip}
#: Their results do not depend on the values of their first argument.
_COPY_A_SHAPE = {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
_WRITE_THEIR_FIRST = {
    *(np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal)
}


def dispatch_function(
    function: Any, types: Collection[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Let a function that is no ufunc treat expressions as it does any array-like."""
    if not hasattr(function, "_implementation"):  # it was given one as like=
        return NotImplemented
    if function in _NEED_NO_VALUES:
        return function._implementation(*args, **kwargs)
    if function in _COPY_A_SHAPE and args and isinstance(args[0], exp.Exp):
        args = (np.broadcast_to(np.zeros((), args[0].dtype), args[0].shape), *args[1:])
    writes_first = function in _WRITE_THEIR_FIRST
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return _eagerly(function, name, args, kwargs, writes_first)


def dispatch(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Stay lazy for a product or an op, and otherwise evaluate first."""
    build = late.matmul if ufunc is np.matmul else ops.FROM_NUMPY.get(ufunc)
    if build is None or method != "__call__" or options.keys() - {"out"}:
        name = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
        return _eagerly(getattr(ufunc, method), name, inputs, options, method == "at")
    node = build(*inputs)
    if "out" not in options:
        return node
    (out,) = options["out"]
    savers.save(savers.destination(out), "=", node)
    return out


def _eagerly(
    function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    options: dict[str, Any],
    writes_first: bool,
) -> Any:
    """Call NumPy on arrays, and note which tensors went into any floats it made."""
    read: list[Any] = []

    def evaluated(value: Any, _: trees.Path) -> Any:
        if not isinstance(value, exp.Exp):
            return value
        read.append(value if value._sign().layout else value.eval())
        return read[-1].numpy()

    written = [*args[:writes_first], *trees.leaves(options.get("out", ()))]
    arrays = [*map(_host_memory, args[:writes_first])]
    arrays += trees.mapped(evaluated, list(args[writes_first:]), _is_sequence)
    keywords = {
        key: trees.mapped(_host_memory if key == "out" else evaluated, x, _is_sequence)
        for key, x in options.items()
    }
    result = function(*arrays, **keywords)
    if read and any(map(_may_hold_floats, trees.leaves([result, written]))):
        escapes.through_numpy(name, read)
        for destination in filter(_may_hold_floats, written):
            tensor = savers.destination(destination)
            region = notes.region_of(tensor)
            notes.note_write(tensor, region, escapes.numpy.source, False)
    return result


def _is_sequence(value: Any) -> bool:
    return type(value) in (list, tuple)


def _may_hold_floats(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        return isinstance(value, float)
    return dtypes.kind(dtype) in "fcO"


def _host_memory(value: Any, _: trees.Path = ()) -> Any:
    """Return the array behind a target. A copy would swallow what NumPy writes."""
    return np.asarray(value, copy=False) if isinstance(value, exp.Exp) else value
