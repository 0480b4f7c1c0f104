"""The bound of a matrix product, which is a sum of rounded terms."""

import math
from dataclasses import replace

import numpy as np

from shadowref.casekit.bounds.bounded import (
    Array,
    Bounded,
    Scaled,
    Summands,
    bounded,
    is_narrow,
)
from shadowref.casekit.bounds.exactness import add_exactly, summands_of
from shadowref.casekit.bounds.reductions import sum_with_error
from shadowref.casekit.bounds.rules import (
    PRECISIONS,
    STANDARD_DEVIATIONS,
    Arithmetic,
    Format,
    Rules,
    finite_size,
)
from shadowref.casekit.bounds.steps import rounded
from shadowref.core import Number
from shadowref.core.dtypes import is_float

#: Of each factor's own scaling, which a kernel may skip, and of the sum's in its place.
_SCALING_ROUNDINGS = 5


def product(a: Bounded, b: Bounded, rules: Rules, scale: Number = 1) -> Bounded:
    """Bound ``scale * (a @ b)``. The factors have one dtype, which is the result's."""
    dtype = a.dtype
    if not is_float(dtype):
        value = np.multiply(a.value @ b.value, dtype.type(scale))
        return bounded(value, _carried(a, b))
    value = np.asarray(a.value.astype(np.float64) @ b.value.astype(np.float64))
    coarse_a, coarse_b = _coarsened(a, rules), _coarsened(b, rules)
    terms = _terms(coarse_a, coarse_b)
    carried = _carried(coarse_a, coarse_b)
    if a.scaled or b.scaled:
        later = _scaled_later(a, b, rules.arithmetic(dtype))
        # Terms that add exactly as written need not, once the scales are moved.
        terms = terms._replace(quantum=np.where(later > 0, 0, terms.quantum))
        carried = carried + later
    if rules.intermediates is not None:  # it may round each term before it adds
        passing = rules.passing()
        carried = carried + passing.relative * terms.size + passing.floor * terms.number
        carried = np.where(terms.size > passing.largest, np.inf, carried)
        terms = terms._replace(quantum=np.zeros(value.shape))
    if rules.statistical and rules.precision:
        carried = _mostly_cancelled(carried, _carried(a, b), value, terms, rules)
    if not rules.strict and _is_mean(a, b, rules.scaled or scale != 1):
        terms = terms._replace(number=np.full(value.shape, a.value.shape[-1]))
        rules = replace(rules, scaled=True)
    arithmetic = rules.arithmetic(dtype)
    # Times infinity, the least doubt about a factor's sign decides the result.
    doubt = ~np.isfinite(value) & (carried > 0)
    if not rules.strict and not (a.is_exact and b.is_exact):
        # Computed weights may be normalised last, as in FlashAttention.
        doubt |= terms.size * a.value.shape[-1] > arithmetic.largest
    if not rules.strict:  # tensor cores round toward zero, which errs twice as far
        arithmetic = replace(arithmetic, toward_zero=True)
    total = bounded(value, carried).unspecified_where(doubt)
    wide = sum_with_error(total, terms, arithmetic, scale, rounded_terms=True)
    return rounded(wide, dtype, rules)


def _terms(a: Bounded, b: Bounded) -> Summands:
    """Describe the products that make each element."""
    left, right = summands_of(a), summands_of(b)
    down = max(b.value.ndim - 2, 0)
    quanta = (
        left.quantum.min(-1, keepdims=True, initial=np.inf),
        right.quantum.min(down, keepdims=True, initial=np.inf),
    )
    return Summands(
        (left.number > 0).astype(np.float64) @ (right.number > 0).astype(np.float64),
        finite_size(a.value) @ finite_size(b.value),
        np.matmul(*quanta),
    )


def _carried(a: Bounded, b: Bounded) -> Array:
    """Return how far the factors' own errors can move each sum of products."""
    if a.is_exact and b.is_exact:
        return np.zeros(())
    size_a, size_b = finite_size(a.value, 1.0), finite_size(b.value, 1.0)
    # BLAS may skip a zero factor, and so lose 0 * inf. Count unknowns separately.
    error_a, error_b = finite_size(a.error), finite_size(b.error)
    unknown = a.unbounded @ np.ones(size_b.shape) + np.ones(size_a.shape) @ b.unbounded
    return np.where(unknown, np.inf, size_a @ error_b + error_a @ (size_b + error_b))


def _scaled_later(a: Bounded, b: Bounded, arithmetic: Arithmetic) -> Array:
    """Allow for summing a block's codes first, and scaling and shifting that sum."""
    left, right = (x.scaled or _as_scaled(x) for x in (a, b))
    size, down = left.size @ right.size, max(b.value.ndim - 2, 0)
    quantum = np.matmul(
        left.quantum.min(-1, keepdims=True, initial=np.inf),
        right.quantum.min(down, keepdims=True, initial=np.inf),
    )
    number = np.sign(left.size) @ np.sign(right.size)
    # Taking the zero point off last cancels, so all that sum's roundings show.
    cancels = size > (finite_size(a.value) @ finite_size(b.value)) * (1 + 2.0**-20)
    error = (_SCALING_ROUNDINGS + 2 * number * cancels) * arithmetic.unit * size
    parts = Summands(2 * number, size, quantum)  # a code's and a zero point's
    error = np.where(add_exactly(parts, arithmetic), 0, error)
    # A product may underflow before a large scale, or overflow before a small one.
    least = [x.unscaled.min(initial=1, where=x.unscaled > 0) for x in (left, right)]
    if math.prod(least) * arithmetic.unit < arithmetic.smallest:
        most = [
            np.fmax.reduce(x.size / x.unscaled, None, initial=1) for x in (left, right)
        ]
        error = error + number * arithmetic.underflow * math.prod(most)
    # A block of the other factor may be summed alone, to multiply a zero point of 0.
    reach = [np.maximum(x.unscaled, x is y.scaled) for x, y in ((left, a), (right, b))]
    is_vast = np.maximum(np.matmul(*reach), size) > arithmetic.largest
    return np.where(is_vast, np.inf, error)


def _as_scaled(x: Bounded) -> Scaled:
    size = finite_size(x.value)
    return Scaled(size, size, summands_of(x).quantum)


def _coarsened(x: Bounded, rules: Rules) -> Bounded:
    """Add the error of the roundings that a factor may get before it is multiplied."""
    if not rules.strict and is_narrow(x.dtype) and not x.is_exact:
        # It may be rounded at another scale, as attention's weights are.
        form = PRECISIONS[x.dtype.name]
        x = _cut_to(x, form).unspecified_where(finite_size(x.value) > form.largest)
    return _cut_to(x, PRECISIONS[rules.precision]) if rules.precision else x


def _cut_to(x: Bounded, form: Format) -> Bounded:
    size, quantum = finite_size(x.value), summands_of(x).quantum
    survives = (size < quantum * 2**form.bits) & (quantum >= form.spacing)
    survives &= size <= form.largest
    if survives.all():
        return x
    reach = size + x.error
    gap = reach * _epsilon(form) + form.spacing
    gap = np.where(form.may_overflow(size, reach), np.inf, gap)
    return bounded(x.value, x.error + np.where(survives, 0, gap), x.either_zero)


def _epsilon(form: Format) -> float:
    return 2.0 ** (1 - form.bits)


def _mostly_cancelled(
    carried: Array, own: Array, value: Array, terms: Summands, rules: Rules
) -> Array:
    """Count the operands' roundings statistically. Truncation shrinks all alike."""
    share = STANDARD_DEVIATIONS / np.sqrt(np.maximum(terms.number, 1))
    bias = 2 * _epsilon(PRECISIONS[str(rules.precision)]) * finite_size(value)
    return np.asarray(np.minimum(carried, own + (carried - own) * share + bias))


def _is_mean(a: Bounded, b: Bounded, is_scaled: bool) -> bool:
    """Tell whether one factor is a constant that only turns a sum into a mean."""
    length = a.value.shape[-1]
    for x in a.value, b.value:
        if x.size and (x == x.flat[0]).all():
            weight = float(x.flat[0])
            if is_scaled or math.isclose(weight * length, 1, rel_tol=0.01):
                return bool(length > 1)
    return False
