"""Causes that lie in a kernel's arithmetic: its precision, its factors and its NaNs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.bounds.rules import PRECISIONS, finite_size
from shadowref.core import Exp, dtypes
from shadowref.core.dtypes import is_float
from shadowref.testing._reports import causes_sums
from shadowref.testing._reports.suspect import Guess, Suspect

#: Each way to make a significand whole. Hardware rounds TF32's ties away from zero.
_ROUNDINGS = {
    "rounded": (np.rint, lambda x: np.trunc(x + np.copysign(0.5, x))),
    "truncated": (np.trunc,),
}
#: A factor is fitted to at most this many elements of each failure.
_FITTED = 1000
_MOST_DIGITS = 9
ROUNDED_OPERANDS = "rounded operands"


def guesses(suspect: Suspect, factor: float | None, may_fit: bool) -> Iterator[Guess]:
    """Yield them, the most telling first. ``may_fit`` allows fitted numbers."""
    yield from _of_nan(suspect)
    if may_fit:  # one or two zeros are no evidence
        yield "its result is all zeros", lambda: not suspect.actual.any()
    if suspect.may_evaluate and is_float(suspect.actual.dtype):
        cause = "a truncating cast: it cuts bits off, where it must round to nearest"
        yield cause, partial(_truncates, suspect)
    if factor is not None:
        shown = f"{factor:.{_MOST_DIGITS}g}"
        cause = f"a constant factor: its result is {shown} times the right one"
        yield cause, lambda: suspect.equals(_times(suspect.failure.bound, factor))
    yield from _of_operands(suspect)
    yield from causes_sums.guesses(suspect, may_fit)


def _of_nan(suspect: Suspect) -> Iterator[Guess]:
    holed = {k: v for k, v in suspect.float_leaves.items() if np.isnan(v).any()}
    for neutral in (0, -np.inf, np.inf) if holed else ():
        filled = {
            k: np.where(np.isnan(v), v.dtype.type(neutral), v) for k, v in holed.items()
        }
        yield "it skips NaN, which must propagate", partial(suspect.equals_with, filled)


def _truncates(suspect: Suspect) -> bool:
    wrong, rules = (
        suspect.failure.wrong,
        replace(suspect.standard.rules, truncates=True),
    )
    if (abs(suspect.actual[wrong]) > abs(suspect.failure.bound.value[wrong])).any():
        return False
    return suspect.equals(expected(suspect.expression, rules))


def _of_operands(suspect: Suspect) -> Iterator[Guess]:
    for name in (*PRECISIONS, "float32"):
        bits = (PRECISIONS.get(name) or dtypes.FLOAT_FORMATS[name]).bits
        wider = {
            k: v
            for k, v in suspect.float_leaves.items()
            if dtypes.float_format(v.dtype).bits > bits
        }
        if name == "float16" and _overflows(suspect, wider):
            cause = "an operand above 65504 overflows, as if it were cast to float16"
            cut = partial(_cut, bits=bits, whole=np.rint, name=name)
            yield cause, partial(_equals_cut, suspect, wider, cut)
        for verb, ways in _ROUNDINGS.items() if wider else ():
            shown = name.upper() if name == "tf32" else name
            cause = f"{ROUNDED_OPERANDS}: as if its inputs were {verb} to {shown}"
            for way in ways:
                cut = partial(_cut, bits=bits, whole=way, name=name)
                yield cause, partial(_equals_cut, suspect, wider, cut)


def _overflows(suspect: Suspect, leaves: dict[Exp, Array]) -> bool:
    largest = PRECISIONS["float16"].largest
    is_large = any((finite_size(x) > largest).any() for x in leaves.values())
    return is_large and not np.isfinite(suspect.actual[suspect.failure.wrong]).all()


def _equals_cut(
    suspect: Suspect, leaves: dict[Exp, Array], cut: Callable[[Array], Array]
) -> bool:
    """Try cutting all the operands, and then each alone."""
    changed = {leaf: cut(array) for leaf, array in leaves.items()}
    alone = [{leaf: array} for leaf, array in changed.items() if len(changed) > 1]
    return any(map(suspect.equals_with, [changed, *alone]))


def _cut(array: Array, bits: int, whole: Callable[[Array], Array], name: str) -> Array:
    """Keep ``bits`` bits of each significand, in the range of the format ``name``."""
    _, exponent = np.frexp(array)
    holder = np.dtype(np.float16 if name == "float16" else np.float32)
    least = 2 - dtypes.float_format(holder).max_exponent  # as frexp counts
    last_bit = np.maximum(exponent, least) - bits
    cut = np.ldexp(whole(np.ldexp(array.astype(np.float64), -last_bit)), last_bit)
    return np.asarray(cut).astype(holder).astype(array.dtype)


def common_factor(suspects: Sequence[Suspect]) -> float | None:
    """Return the plainest number that turns the right elements into the actual ones."""
    ranges = [_factor_range(s) for s in suspects if s.failure.wrong is not None]
    values, low, high = (np.concatenate(part) for part in zip(*ranges, strict=True))
    if np.unique(np.abs(values)).size < 2:  # then an offset would explain them as well
        return None
    # Some elements have overflowed or underflowed, so go by most, and test all later.
    least, most = np.quantile(low, 0.9), np.quantile(high, 0.1)
    middle = np.median((low + high) / 2)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, _MOST_DIGITS + 1))
    return next((x for x in rounded if least <= x <= most and x not in (0, 1)), None)


def _factor_range(suspect: Suspect) -> tuple[Array, Array, Array]:
    bound, wrong = suspect.failure.bound, suspect.failure.wrong
    places = np.flatnonzero(wrong)[:_FITTED]  # type: ignore[arg-type]
    value, actual, error = (
        array.flat[places].astype(np.float64)
        for array in (bound.value, suspect.actual, bound.error)
    )
    ratio, slack = actual / value, error / np.abs(value) + _epsilon(bound)
    usable = np.isfinite(ratio) & np.isfinite(value) & (slack < 1)
    ratio, slack = ratio[usable], np.abs(ratio * slack)[usable]
    return value[usable], ratio - slack, ratio + slack


def _epsilon(bound: Bounded) -> float:
    return dtypes.float_format(bound.dtype).epsilon if is_float(bound.dtype) else 0.0


def _times(bound: Bounded, factor: float) -> Bounded:
    if not is_float(
        bound.dtype
    ):  # only a whole factor, which wraps as the kernel's does
        return bounded(
            bound.value * np.array(int(factor)).astype(bound.dtype), bound.error
        )
    value = np.asarray(bound.value.astype(np.float64) * factor)
    rounding = 2 * _epsilon(bound) * finite_size(value) + dtypes.normal_range(
        bound.dtype
    )[0] * _epsilon(bound)
    return bounded(value.astype(bound.dtype), bound.error * abs(factor) + rounding)
