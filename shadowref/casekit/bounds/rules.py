"""How much freedom an implementation has in its floating-point arithmetic."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array, is_narrow
from shadowref.core import DType, dtypes
from shadowref.core.dtypes import FLOAT_FORMATS, FloatFormat

#: The statistical bound allows this many times the root of the number of roundings.
STANDARD_DEVIATIONS = 4


class Format(NamedTuple):
    """A floating-point format, which NumPy need not have."""

    #: The bits of the significand, the leading 1 included.
    bits: int
    #: The distance between the numbers nearest to zero that hardware keeps.
    spacing: float
    largest: float

    def may_overflow(self, size: Array, reach: Array) -> Array:
        """Mark the factors whose overflow is excused: those at the edge of the range.

        One that is plainly beyond it must not be put in this format.
        """
        return np.asarray((reach > self.largest) & (size < self.beyond))

    @property
    def beyond(self) -> float:
        """The first power of two that it cannot hold."""
        return float(2.0 ** math.frexp(self.largest)[1])


class Passing(NamedTuple):
    """How a value may change as it is passed on. By default it does not."""

    relative: float = 0
    floor: float = 0
    #: From here on it may overflow.
    largest: float = math.inf

    def error(self, size: Array) -> Array:
        """Return the error at the magnitudes ``size``."""
        return np.asarray(self.relative * finite_size(size) + self.floor)


def _operand_format(form: FloatFormat, *, keeps_denormals: bool) -> Format:
    spacing = form.smallest_denormal if keeps_denormals else form.smallest_normal
    return Format(form.bits, spacing, form.largest)


_TF32 = FloatFormat(bits=11, max_exponent=127)
#: What the operands of a product may be cut down to.
PRECISIONS = {
    "tf32": _operand_format(_TF32, keeps_denormals=False),
    "bfloat16": _operand_format(FLOAT_FORMATS["bfloat16"], keeps_denormals=False),
    "float16": _operand_format(FLOAT_FORMATS["float16"], keeps_denormals=True),
}


@dataclass(frozen=True)
class Rules:
    """What counts as right. Any order of summation always does."""

    #: Each ``+ - * / sqrt`` of a map is correctly rounded, and denormals survive.
    #: Otherwise FMA, wider intermediates and multiplying by a reciprocal pass too.
    strict: bool = True
    #: The dtype of sums. By default the result's, or float32 for a 16-bit float.
    accumulate: DType | None = None
    #: A key of ``PRECISIONS``.
    precision: str | None = None
    #: The dtype to which values may be rounded on the way, but for sums and statistics.
    intermediates: DType | None = None
    #: Whether those may overflow, as the result would. The evaluator sets it.
    may_overflow: bool = False
    #: Whether rounding errors are taken to be independent, and so mostly to cancel.
    statistical: bool = False
    #: Whether a later step multiplies this node's result. The evaluator sets it.
    scaled: bool = False
    #: Whether narrowing a float cuts bits off. That is a fault, which reports try out.
    truncates: bool = False
    #: Whether anything passes at tied extremes, whose gradient goes on to other steps.
    open_ties: bool = False
    #: Whether this is a gradient, whose kernel may multiply by a mask and not select.
    any_form: bool = False

    @property
    def is_coarse(self) -> bool:
        """Whether some option allows a kernel fewer bits than its dtype has."""
        options = self.accumulate, self.precision, self.intermediates
        return any(option is not None for option in options)

    def passing(self) -> Passing:
        """Allow two roundings, since a kernel may split one of the formula's steps."""
        if self.intermediates is None:
            return Passing()
        form = dtypes.float_format(self.intermediates)
        largest = form.largest if self.may_overflow else math.inf
        return Passing(form.epsilon, form.smallest_denormal, largest)

    def arithmetic(self, dtype: DType) -> "Arithmetic":
        """Describe the intermediates of a kernel whose result has ``dtype``."""
        default = dtypes.accumulator(dtype)
        inner = default if self.accumulate is None else np.dtype(self.accumulate)
        smallest, largest = dtypes.normal_range(inner)
        spacing = dtypes.float_format(inner).epsilon
        return Arithmetic(
            rules=self,
            # The expected value is computed in float64, and so it rounds as well.
            unit=spacing / 2 + 2.0**-53,
            underflow=smallest * spacing if self.strict else smallest,
            smallest=smallest,
            largest=largest,
            greatest_count=dtypes.greatest_count(inner),
            is_narrow=inner.itemsize < dtype.itemsize,
        )

    def function_ulps(self, dtype: DType) -> int:
        """How many units in the last place ``exp`` and its kin may be off."""
        if is_narrow(dtype):  # computed in float32, so only the last rounding shows
            return 1 if self.strict else 2
        return 4 if self.strict else 16

    def ulps(self, count: float, size: Array, dtype: DType) -> Array:
        """Return ``count`` units in the last place, at the magnitudes ``size``."""
        form = dtypes.float_format(dtype)
        floor = form.smallest_denormal * count
        if not self.strict:
            floor = max(floor, self.arithmetic(dtype).underflow)
        return np.asarray(count * form.epsilon * finite_size(size) + floor)


@dataclass(frozen=True)
class Arithmetic:
    """The limits of the type in which a kernel keeps its intermediates."""

    rules: Rules
    #: The relative error of one rounding.
    unit: float
    #: The absolute error of one product or quotient that underflows.
    underflow: float
    #: The least and greatest magnitudes held at full precision.
    smallest: float
    largest: float
    #: Every whole number up to this one is held exactly.
    greatest_count: int
    #: Whether even loading an element into this type rounds it.
    is_narrow: bool
    #: Whether sums may round toward zero, and so err by two units and not one.
    toward_zero: bool = False

    def relative_error(self, number: Array) -> Array:
        """Return the error of ``number`` roundings, over the sum of magnitudes."""
        worst = number * (2 if self.toward_zero else 1)
        if self.rules.statistical:
            worst = np.minimum(worst, STANDARD_DEVIATIONS * np.sqrt(number))
        return np.asarray(worst * self.unit)


STRICT = Rules()
LENIENT = Rules(strict=False)


def finite_size(values: Array, otherwise: float = 0.0) -> Array:
    """Return ``|values|`` in float64. Infinities and NaN have no rounding error."""
    return np.where(np.isfinite(values), np.abs(values, dtype=np.float64), otherwise)
