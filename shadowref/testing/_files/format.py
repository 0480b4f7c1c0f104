"""Exported cases as JSON. docs/case-format.md is the specification."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit import records
from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.drawing.layouts import footprint
from shadowref.core import dtypes, ops
from shadowref.core.dtypes import is_float
from shadowref.testing._running.standard import Answer

FORMAT, VERSION = "shadowref-cases", 1

_SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_DTYPE_NAMES = {name: name for name in dtypes.NAMES}
_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "an integer"}
#: Lists nest no deeper than the axes of an array can.
_MAX_DEPTH = 64


def _number(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are strings."""
    return (
        str(value) if isinstance(value, float) and not math.isfinite(value) else value
    )


def _elements(array: Array) -> list[Any]:
    return [_number(value) for value in array.reshape(-1).tolist()]


def _is_compact(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Tell whether these strides, in elements, ask for little more than the data."""
    return footprint(shape, strides)[1] <= 64 * math.prod(shape) + 2**20


def encode(value: Any) -> Any:
    """Turn one argument into JSON's types."""
    match value:
        case np.ndarray() | np.generic():
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            record = {
                "type": tag,
                "dtype": value.dtype.name,
                "shape": list(value.shape),
            }
            strides = [stride // value.itemsize for stride in value.strides]
            if not value.flags.c_contiguous and _is_compact(value.shape, strides):
                record["strides"] = strides
            return record | {"data": _elements(np.asarray(value))}
        case _ if kind := records.record_name(value):
            fields = records.leaves(value).items()
            return {"type": kind} | {name: encode(item) for name, item in fields}
        case np.dtype():
            return {"type": "dtype", "name": value.name}
        case ops.Op() if ops.is_built_in(value):
            return {"type": "op", "name": value.name}
        case float() if not math.isfinite(value):
            return {"type": "number", "value": _number(value)}
        case tuple() | list():
            return [encode(item) for item in value]
        case None | bool() | int() | float() | str():
            return value
    raise TypeError(f"{value!r} cannot be exported: pin that argument to a plain value")


def encode_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Encode each argument of a call."""
    return {name: encode(value) for name, value in arguments.items()}


def encode_answer(bound: Answer) -> dict[str, Any]:
    """Return a case's ``expected``, ``bound`` and ``either_zero``, or ``results``."""
    if isinstance(bound, tuple):
        return {"results": [encode_answer(one) for one in bound]}
    return {
        "expected": encode(np.array(bound.value, order="C")),
        "bound": 0 if bound.is_exact else _elements(bound.error),
        "either_zero": np.flatnonzero(bound.either_zero).tolist(),
    }


def field(record: Any, name: str, kind: type = object) -> Any:
    """Return a field of a JSON object, or raise a ``ValueError`` that names it."""
    if not isinstance(record, dict):
        raise ValueError(f"expected an object with {name!r}, not {_shown(record)}")
    if name not in record:
        raise ValueError(f"{name!r} is missing")
    if kind is not object and type(record[name]) is not kind:
        raise ValueError(
            f"{name!r} must be {_JSON_NAMES[kind]}, not {_shown(record[name])}"
        )
    return record[name]


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) < 40 else text[:37] + "..."


def _known(table: dict[str, Any], record: Any, name: str) -> Any:
    if (key := field(record, name, str)) not in table:
        raise ValueError(
            f"{name!r} is {_shown(key)}, which is none of {', '.join(table)}"
        )
    return table[key]


def _dtype(record: Any, name: str) -> dtypes.DType:
    return dtypes.supported(_known(_DTYPE_NAMES, record, name), name)


def _integers(
    record: Any, name: str, least: float = 0, below: float = 2**63
) -> list[int]:
    values: list[int] = field(record, name, list)
    if not all(type(value) is int and least <= value < below for value in values):
        raise ValueError(f"{name!r} must hold integers in range, not {_shown(values)}")
    return values


def _decode_elements(record: Any, name: str, shape: list[int], dtype: Any) -> Array:
    values = field(record, name, list)
    if len(values) != math.prod(shape):
        raise ValueError(
            f"{name!r} has {len(values)} elements, but the shape is {shape}"
        )
    if is_float(dtype):
        values = [_SPECIAL.get(v, v) if isinstance(v, str) else v for v in values]
    for value in values:
        if not isinstance(value, int | float) or not dtypes.fits(value, dtype):
            raise ValueError(f"{name!r} holds {_shown(value)}, which is not a {dtype}")
    return np.array(values, dtype).reshape(shape)


def _decode_array(record: Any) -> Array:
    shape, dtype = _integers(record, "shape"), _dtype(record, "dtype")
    array = _decode_elements(record, "data", shape, dtype)
    if "strides" not in record or not array.size:
        return array
    strides = _integers(record, "strides", -(2**63))
    if len(strides) != len(shape) or not _is_compact(shape, strides):
        raise ValueError(f"'strides' is {_shown(strides)}, which does not suit {shape}")
    offset, highest = footprint(shape, strides)
    memory, size = np.zeros(highest + 1, dtype), dtype.itemsize
    steps = [stride * size * (n > 1) for n, stride in zip(shape, strides, strict=True)]
    view: Array = np.ndarray(shape, dtype, memory, offset * size, steps)
    view[...] = array
    if view.tobytes() != array.tobytes():
        raise ValueError(f"'strides' is {strides}, under which elements overlap")
    return view


def _decode_record(default: Any, record: Any) -> Any:
    found = {name: decode(field(record, name)) for name in records.leaves(default)}
    return records.with_leaves(default, found)


_DECODERS = {
    "array": _decode_array,
    "scalar": lambda record: _decode_array(record)[()],
    "dtype": lambda record: _dtype(record, "name"),
    "op": lambda record: _known(ops.BUILT_IN, record, "name"),
    "number": lambda record: _known(_SPECIAL, record, "value"),
}


def decode(value: Any, depth: int = 0) -> Any:
    """Undo :func:`encode`."""
    if isinstance(value, list):
        if depth == _MAX_DEPTH:
            raise ValueError(f"lists nest more than {_MAX_DEPTH} deep")
        return tuple(decode(item, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    own = {name: partial(_decode_record, x) for name, x in records.RECORDS.items()}
    return _known(_DECODERS | own, value, "type")(value)


def decode_answer(record: Any) -> Answer:
    """Undo :func:`encode_answer`."""
    if "expected" in record or "results" not in record:
        return _decode_bound(record)
    if not (results := field(record, "results", list)):
        raise ValueError("'results' is empty")
    return tuple(map(_decode_bound, results))


def _decode_bound(record: Any) -> Bounded:
    value = _decode_array(field(record, "expected", dict))
    error: Any = 0.0
    if field(record, "bound") != 0:
        error = _decode_elements(record, "bound", list(value.shape), np.dtype(float))
        if not (error >= 0).all():
            raise ValueError("'bound' holds a negative number or NaN")
    either_zero = np.zeros(value.size, bool)
    either_zero[_integers(record, "either_zero", 0, value.size)] = True
    return bounded(value, error, either_zero.reshape(value.shape))
