"""The element types, and how single values move between them.

NumPy has twelve of them. The others are ml_dtypes': bfloat16, and the formats of 8 and
4 bits, whose elements are called *codes*. NumPy does not know what those are: their
``kind`` is mostly ``"V"``, and ``np.finfo`` refuses them. So ask this module, and not
NumPy.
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
    #: The largest power of two that it holds.
    max_exponent: int
    #: Its highest value. A format with no infinity has its largest number here.
    highest: float = math.inf
    #: The smallest normal power of two, if that is not IEEE's ``1 - max_exponent``.
    min_exponent: int | None = None

    @property
    def epsilon(self) -> float:
        """The distance from 1 to the next number. One rounding errs by half of it."""
        return 2.0 ** (1 - self.bits)

    @property
    def smallest_normal(self) -> float:
        if self.min_exponent is None:
            return 2.0 ** (1 - self.max_exponent)
        return 2.0**self.min_exponent

    @property
    def smallest_denormal(self) -> float:
        return self.smallest_normal * self.epsilon

    @property
    def largest(self) -> float:
        return min((2 - self.epsilon) * 2.0**self.max_exponent, self.highest)

    @property
    def overflows_at(self) -> int:
        """Halfway from the largest number to the next one rounds up."""
        return int(self.largest) + (1 << (self.max_exponent - self.bits))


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
    "float8_e4m3fn": Element("Float8E4M3", FloatFormat(4, 8, 448, -6), _FLOAT32),
    "float8_e5m2": Element("Float8E5M2", FloatFormat(3, 15), _FLOAT32),
    "float8_e4m3fnuz": Element("Float8E4M3Uz", FloatFormat(4, 7, 240, -7), _FLOAT32),
    "float8_e5m2fnuz": Element(
        "Float8E5M2Uz", FloatFormat(3, 15, 57344, -15), _FLOAT32
    ),
    "float8_e8m0fnu": Element(
        "Float8E8M0", FloatFormat(1, 127, 2.0**127, -127), _FLOAT32
    ),
    "float4_e2m1fn": Element("Float4E2M1", FloatFormat(2, 2, 6, 0), _FLOAT32),
    "int4": Element("Int4", None, np.dtype(np.int8)),
    "uint4": Element("Uint4", None, np.dtype(np.uint8)),
}
FLOAT_FORMATS = {name: e.form for name, e in ELEMENTS.items() if e.form is not None}
NAMES = tuple(ELEMENTS)
NUMPY_DTYPES: tuple[DType, ...] = tuple(map(np.dtype, NAMES[: NAMES.index("bfloat16")]))
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
CODES: tuple[DType, ...] = tuple(map(np.dtype, NAMES[NAMES.index("bfloat16") + 1 :]))
#: Those of which :func:`shadowref.pack_bits` puts two in a byte.
FOUR_BITS = tuple(dtype for dtype in CODES if "float8" not in dtype.name)
#: It holds only powers of two, and has neither a sign nor a zero.
EXPONENTS: DType = np.dtype("float8_e8m0fnu")
#: By scalar type, since a dtype takes a microsecond to give its name.
_WORKING = {
    np.dtype(n).type: e.working for n, e in ELEMENTS.items() if e.working is not None
}
_FLOATS = frozenset(np.dtype(name).type for name in FLOAT_FORMATS)
_CODES = frozenset(dtype.type for dtype in CODES)
_OF_ML_DTYPES = {dtype.type: dtype for dtype in (BFLOAT16, *CODES)}
_NATIVE = {d: d for d in NUMPY_DTYPES} | {d.newbyteorder(): d for d in NUMPY_DTYPES}
_KIND_NAMES = {"c": "complex", "O": "object", "U": "string", "S": "string"}
#: Before this version, ml_dtypes rounds a float64 twice, by way of float32.
_LEAST_ML_DTYPES = "0.7.0"
_ROUNDS_TWICE = np.lib.NumpyVersion(ml_dtypes.__version__) < _LEAST_ML_DTYPES


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type is ml_dtypes.bfloat16


def is_code(dtype: DType) -> bool:
    """Tell whether it is a format of 8 or 4 bits that has no arithmetic of its own."""
    return dtype.type in _CODES


def is_foreign(dtype: DType) -> bool:
    """Tell whether it is one of ml_dtypes', which NumPy's interfaces cannot name."""
    return dtype.type in _OF_ML_DTYPES


def holds_foreign(array: Any) -> bool:
    """Ask it of any library's array, whose dtype may be no NumPy dtype."""
    name = str(getattr(array, "dtype", ""))
    return "bfloat16" in name or "float8" in name


def typestr(dtype: DType) -> str:
    """Name a dtype for the array interface. View the array as a foreign one after."""
    return "|V1" if is_code(dtype) else dtype.str


def is_float(dtype: DType) -> bool:
    return dtype.type in _FLOATS


def kind(dtype: DType) -> str:
    """Return ``"b"``, ``"i"``, ``"u"`` or ``"f"``."""
    return "f" if is_float(dtype) else accumulator(dtype).kind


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
    if is_foreign(found) and _ROUNDS_TWICE:
        raise DTypeError(
            f"{found} needs ml_dtypes {_LEAST_ML_DTYPES} or later, and this is "
            f"{ml_dtypes.__version__}. Run `pip install --upgrade ml_dtypes`."
        )
    if is_foreign(found):
        return _OF_ML_DTYPES[found.type]
    raise DTypeError(
        f"{where}: {_KIND_NAMES.get(found.kind, found.name)} data (dtype {found}) is "
        "not supported. Use bool, an integer of 8 to 64 bits, float16, bfloat16, "
        f"float32, float64, or one of {', '.join(map(str, CODES))}."
    )


def any_dtype(dtype: Any, where: str) -> DType:
    """Return NumPy's dtype for any library's. Only PyTorch's needs translating."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    return supported(dtype, where)


def like_numpy(dtype: DType) -> DType:
    """Return NumPy's dtype whose rules this one follows: float16, for bfloat16."""
    return _FLOAT16 if is_bfloat16(dtype) else for_arithmetic(dtype)


def for_arithmetic(dtype: DType) -> DType:
    """Return the dtype that codes are widened to. Any other stays as it is."""
    return accumulator(dtype) if is_code(dtype) else dtype


def resolved(rule: Callable[..., Sequence[DType]], *types: Any) -> tuple[DType, ...]:
    """Apply one of NumPy's type rules to dtypes, and to ``int`` and ``float``.

    bfloat16 follows float16's rules. Where the two meet, neither holds the other, so
    both become float32. Codes stay codes only among their own kind.
    """
    found = [t for t in types if isinstance(t, np.dtype)]
    if any(map(is_code, found)):
        wider = [for_arithmetic(t) if isinstance(t, np.dtype) else t for t in types]
        wide = resolved(rule, *wider)
        return (found[0],) * len(wide) if len(set(types)) == 1 else wide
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
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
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
        form = float_format(dtype)
        is_infinity = abs(value) == form.highest == math.inf
        return is_infinity or not form.overflows_at <= abs(value)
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
    if is_code(value.dtype) or is_code(dtype):
        return cast_array(np.asarray(value), dtype)[()]
    if not is_float(value.dtype) or dtype.kind not in "iu":
        return value.astype(dtype)
    # C leaves these conversions undefined, and CPUs and GPUs disagree about them.
    if math.isnan(value):
        return dtype.type(0)
    lowest, highest = limits(dtype)
    return dtype.type(int(min(max(float(value), lowest), highest)))


def cast_array(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Copy an ndarray, converting each element as :func:`cast` does."""
    if is_code(array.dtype) and array.dtype != dtype:
        array = array.astype(accumulator(array.dtype))
    with np.errstate(all="ignore"):
        if is_code(dtype) and is_float(dtype) and array.dtype != dtype:
            array = array.astype(np.float64)
        result = array.astype(dtype)
    if is_float(array.dtype) and kind(dtype) in "iu":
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
