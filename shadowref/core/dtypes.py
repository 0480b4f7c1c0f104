"""The element types, and how single values move between them.

NumPy has twelve of them. The thirteenth is ml_dtypes' bfloat16, which NumPy does not
know to be a float: its ``kind`` is ``"V"``, and ``np.finfo`` refuses it. So ask this
module about floats, and not NumPy.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadowref.core.errors import DTypeError
from shadowref.core.symbols import Symbol, holds

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float
#: One element: a NumPy scalar, whose class is known only at run time.
Scalar: TypeAlias = Any


class FloatFormat(NamedTuple):
    """A binary floating-point format."""

    #: The bits of the significand, the leading 1 included.
    bits: int
    #: The largest power of two that it holds. The smallest normal one is 1 less this.
    max_exponent: int
    #: Its highest value. A format with no infinity would have its largest number here.
    highest: float = math.inf

    @property
    def epsilon(self) -> float:
        """The distance from 1 to the next number. One rounding errs by half of it."""
        return 2.0 ** (1 - self.bits)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @property
    def smallest_denormal(self) -> float:
        return self.smallest_normal * self.epsilon

    @property
    def largest(self) -> float:
        return (2 - self.epsilon) * 2.0**self.max_exponent

    @property
    def overflows_at(self) -> int:
        """Halfway from the largest number to the next power of two rounds up."""
        return (2 << self.max_exponent) - (1 << (self.max_exponent - self.bits))


class Element(NamedTuple):
    """All that is particular to one dtype."""

    cuda_name: str
    #: A float's format.
    form: FloatFormat | None = None
    #: The dtype in which its arithmetic is carried out, if that is a wider one.
    working: DType | None = None


_FLOAT16, _FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
ELEMENTS = {
    "bool": Element("bool"),
    "int8": Element("signed char"),
    "int16": Element("short"),
    "int32": Element("int"),
    "int64": Element("long long"),
    "uint8": Element("unsigned char"),
    "uint16": Element("unsigned short"),
    "uint32": Element("unsigned"),
    "uint64": Element("unsigned long long"),
    "float16": Element("__half", FloatFormat(bits=11, max_exponent=15), _FLOAT32),
    "float32": Element("float", FloatFormat(bits=24, max_exponent=127)),
    "float64": Element("double", FloatFormat(bits=53, max_exponent=1023)),
    "bfloat16": Element("Bfloat16", FloatFormat(bits=8, max_exponent=127), _FLOAT32),
}
FLOAT_FORMATS = {name: e.form for name, e in ELEMENTS.items() if e.form is not None}
NAMES = tuple(ELEMENTS)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
NUMPY_DTYPES: tuple[DType, ...] = tuple(np.dtype(n) for n in NAMES if n != "bfloat16")
#: By scalar type, since a dtype takes a microsecond to give its name.
_WORKING = {
    np.dtype(n).type: e.working for n, e in ELEMENTS.items() if e.working is not None
}
_NATIVE = {d: d for d in NUMPY_DTYPES} | {d.newbyteorder(): d for d in NUMPY_DTYPES}
_KIND_NAMES = {"c": "complex", "O": "object", "U": "string", "S": "string"}
#: Before this version, ml_dtypes rounds a float64 twice, by way of float32.
_LEAST_ML_DTYPES = "0.7.0"
_ROUNDS_TWICE = np.lib.NumpyVersion(ml_dtypes.__version__) < _LEAST_ML_DTYPES


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type is ml_dtypes.bfloat16


def holds_bfloat16(array: Any) -> bool:
    """Ask it of any library's array, whose dtype may be no NumPy dtype."""
    return "bfloat16" in str(getattr(array, "dtype", ""))


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def kind(dtype: DType) -> str:
    """Return ``"b"``, ``"i"``, ``"u"`` or ``"f"``."""
    return "f" if is_float(dtype) else dtype.kind


def float_format(dtype: DType) -> FloatFormat:
    return FLOAT_FORMATS[dtype.type.__name__]


def supported(dtype: DTypeLike, where: str) -> DType:
    """Return ``dtype`` in native byte order, or refuse it by name."""
    try:
        found = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
    except TypeError:
        raise DTypeError(f"{where}: {dtype!r} is not a dtype") from None
    if found in _NATIVE:
        return _NATIVE[found]
    if is_bfloat16(found) and _ROUNDS_TWICE:
        raise DTypeError(
            f"bfloat16 needs ml_dtypes {_LEAST_ML_DTYPES} or later, and this is "
            f"{ml_dtypes.__version__}. Run `pip install --upgrade ml_dtypes`."
        )
    if is_bfloat16(found):
        return BFLOAT16
    raise DTypeError(
        f"{where}: {_KIND_NAMES.get(found.kind, found.name)} data (dtype {found}) is "
        "not supported. Use bool, an integer of 8 to 64 bits, float16, bfloat16, "
        "float32 or float64."
    )


def any_dtype(dtype: Any, where: str) -> DType:
    """Return NumPy's dtype for any library's. Only PyTorch's needs translating."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    return supported(dtype, where)


def like_numpy(dtype: DType) -> DType:
    """Return NumPy's dtype whose rules this one follows: float16, for bfloat16."""
    return _FLOAT16 if is_bfloat16(dtype) else dtype


def resolved(rule: Callable[..., Sequence[DType]], *types: Any) -> tuple[DType, ...]:
    """Apply one of NumPy's type rules to dtypes, and to ``int`` and ``float``.

    bfloat16 follows float16's rules. Where the two meet, neither holds the other, so
    both become float32.
    """
    found = [t for t in types if isinstance(t, np.dtype)]
    if not any(map(is_bfloat16, found)):
        return tuple(rule(*types))
    result = rule(*(like_numpy(t) if isinstance(t, np.dtype) else t for t in types))
    narrow = _FLOAT32 if _FLOAT16 in found else BFLOAT16
    return tuple(narrow if dtype == _FLOAT16 else dtype for dtype in result)


def promoted(*types: Any) -> DType:
    """Return the dtype in which operands of these types meet."""

    def rule(*given: Any) -> list[DType]:
        # result_type treats a Python number as weak, but not its class.
        return [np.result_type(*(t() if isinstance(t, type) else t for t in given))]

    return resolved(rule, *types)[0]


def can_store(source: DType, target: DType) -> bool:
    """Tell whether assignment converts by itself, as NumPy's "same_kind" rule does."""
    return np.can_cast(like_numpy(source), like_numpy(target), "same_kind")


def limits(dtype: DType) -> tuple[Number, Number]:
    """Return the lowest and highest values of ``dtype``, infinities included."""
    if is_float(dtype):
        highest = float_format(dtype).highest
        return -highest, highest
    if dtype.kind == "b":
        return False, True
    info = np.iinfo(dtype)
    return info.min, info.max


def normal_range(dtype: DType) -> tuple[float, float]:
    """Return the least and greatest magnitudes that a float holds at full precision."""
    form = float_format(dtype)
    return form.smallest_normal, form.largest


def greatest_count(dtype: DType) -> int:
    """Return how far ``dtype`` can count without skipping a whole number."""
    return int(2 ** float_format(dtype).bits if is_float(dtype) else limits(dtype)[1])


def fits(value: Number, dtype: DType) -> bool:
    """Tell whether ``dtype`` holds ``value``. Floats may round but not overflow."""
    if isinstance(value, Symbol):
        return holds(fits, value, dtype)
    if isinstance(value, np.generic):
        value = value.item()
    if is_float(dtype):
        return not float_format(dtype).overflows_at <= abs(value) < math.inf
    lowest, highest = limits(dtype)
    return lowest <= value <= highest and value == int(value)


def fitted(value: Number, dtype: DType, where: str) -> Scalar:
    """Return ``value`` as a scalar of ``dtype``, or refuse it."""
    if not fits(value, dtype):
        raise DTypeError(
            f"{where}: the value {value!r} does not fit {dtype}. "
            "Cast the tensor to a wider type with tcast first."
        )
    return value._as(dtype.type) if isinstance(value, Symbol) else dtype.type(value)


def wrapped(value: int, dtype: DType) -> Scalar:
    """Keep the low bits of ``value``, as integer hardware does."""
    info = np.iinfo(dtype)
    return dtype.type((value - info.min) % 2**info.bits + info.min)


def cast(value: Scalar, dtype: DType) -> Scalar:
    """Convert one element as :func:`shadowref.tcast` defines it."""
    if value.dtype == dtype:
        return value
    if not is_float(value.dtype) or dtype.kind not in "iu":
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
    if is_float(array.dtype) and dtype.kind in "iu":
        lowest, highest = limits(dtype)
        result[array <= np.float64(lowest)] = lowest
        result[array >= np.float64(highest)] = highest
        result[np.isnan(array)] = 0
    return result


def accumulator(dtype: DType) -> DType:
    """Return the type that arithmetic on ``dtype`` is carried out in."""
    return _WORKING.get(dtype.type, dtype)


def of_sum(dtype: DType) -> DType:
    """Return NumPy's dtype for a sum. The sum of a uint8 image does not wrap."""
    if is_float(dtype):
        return dtype
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
