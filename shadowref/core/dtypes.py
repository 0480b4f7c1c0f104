"""The twelve element types, and how single values move between them."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadowref.core.errors import DTypeError
from shadowref.core.symbols import Symbol, holds

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float
#: One element: a NumPy scalar, whose class is known only at run time.
Scalar: TypeAlias = Any

_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
DTYPES: tuple[DType, ...] = tuple(np.dtype(code) for code in _CODES)
_NATIVE = {d: d for d in DTYPES} | {d.newbyteorder(): d for d in DTYPES}
_KIND_NAMES = {"c": "complex", "O": "object", "U": "string", "S": "string"}


def supported(dtype: DTypeLike, where: str) -> DType:
    """Return ``dtype`` in native byte order, or refuse it by name."""
    try:
        found = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
    except TypeError:
        raise DTypeError(f"{where}: {dtype!r} is not a dtype") from None
    if found not in _NATIVE:
        kind = _KIND_NAMES.get(found.kind, found.name)
        raise DTypeError(
            f"{where}: {kind} data (dtype {found}) is not supported. Use bool, an "
            "integer of 8 to 64 bits, float16, float32 or float64."
        )
    return _NATIVE[found]


def limits(dtype: DType) -> tuple[Number, Number]:
    """Return the lowest and highest values of ``dtype``, infinities included."""
    if dtype.kind == "f":
        return -math.inf, math.inf
    if dtype.kind == "b":
        return False, True
    info = np.iinfo(dtype)
    return info.min, info.max


def normal_range(dtype: DType) -> tuple[float, float]:
    """Return the least and greatest magnitudes that a float holds at full precision."""
    info = np.finfo(dtype)
    return float(info.tiny), float(info.max)


def greatest_count(dtype: DType) -> int:
    """Return how far ``dtype`` can count without skipping a whole number."""
    return int(
        2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else limits(dtype)[1]
    )


# Halfway from the largest finite value to the next power of two rounds to infinity.
_OVERFLOWS_AT = {2: 65520, 4: 2**128 - 2**103, 8: 2**1024 - 2**970}


def fits(value: Number, dtype: DType) -> bool:
    """Tell whether ``dtype`` holds ``value``. Floats may round but not overflow."""
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Symbol):
        return holds(lambda number: fits(number, dtype), value)
    if dtype.kind == "f":
        return not _OVERFLOWS_AT[dtype.itemsize] <= abs(value) < math.inf
    lowest, highest = limits(dtype)
    return lowest <= value <= highest and value == int(value)


def fitted(value: Number, dtype: DType, where: str) -> Scalar:
    """Return ``value`` as a scalar of ``dtype``, or refuse it."""
    if not fits(value, dtype):
        raise DTypeError(
            f"{where}: the value {value!r} does not fit {dtype}. "
            "Cast the tensor to a wider type with tcast first."
        )
    return value if isinstance(value, Symbol) else dtype.type(value)


def wrapped(value: int, dtype: DType) -> Scalar:
    """Keep the low bits of ``value``, as integer hardware does."""
    info = np.iinfo(dtype)
    return dtype.type((value - info.min) % 2**info.bits + info.min)


def cast(value: Scalar, dtype: DType) -> Scalar:
    """Convert one element as :func:`shadowref.tcast` defines it."""
    if value.dtype == dtype:
        return value
    if value.dtype.kind != "f" or dtype.kind not in "iu":
        return value.astype(dtype)
    # C leaves these conversions undefined, and CPUs and GPUs disagree about them.
    if math.isnan(value):
        return dtype.type(0)
    lowest, highest = limits(dtype)
    return dtype.type(int(min(max(float(value), lowest), highest)))


def cast_array(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Copy an ndarray, converting each element as :func:`cast` does."""
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if array.dtype.kind == "f" and dtype.kind in "iu":
        lowest, highest = limits(dtype)
        result[array <= np.float64(lowest)] = lowest
        result[array >= np.float64(highest)] = highest
        result[np.isnan(array)] = 0
    return result


def accumulator(dtype: DType) -> DType:
    """Return the type that arithmetic on ``dtype`` is carried out in."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype
