"""Finishing what Hypothesis began.

It shrinks the choices behind a case, but an array's elements come from a seed, and
change whenever its shape does. So the failure that it ends on is cut down here: crop
the operands, lower the settings, and make the values plain.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from shadowref.casekit import records
from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.arrays import Arrays, Indices, Shaped
from shadowref.casekit.drawing.drawer import Misfit
from shadowref.casekit.specs import Arguments, Case, arrays_of, results_of
from shadowref.core import ShadowrefError
from shadowref.core.dtypes import is_float
from shadowref.core.indices import with_item
from shadowref.testing._domain.domain import Domain
from shadowref.testing._domain.extents import entangled
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._running.budget import Budget
from shadowref.testing._running.buffers import Guarded
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.search import Found

_CALLS, _SECONDS = 400, 10
_INVALID = Misfit, ShadowrefError, IndexError, TypeError, ValueError, Unsupported


def smallest(
    domain: Domain, judge: Judge, failures: list[Found], budget: Budget
) -> Found:
    """Return the smallest of ``failures``, made smaller still."""
    case, failure = min(reversed(failures), key=lambda pair: size_of(pair[0]))
    if failure.before is not None:  # every further call would change the kernel's state
        return case, failure
    shrinker = _Shrinker(domain, judge, (case, failure), budget.deadline(_SECONDS))
    while shrinker.crop_named() or shrinker.crop() or shrinker.lower_a_setting():
        pass
    shrinker.make_values_plain()
    return shrinker.case, shrinker.failure


def size_of(case: Case) -> int:
    """Count the elements of a case's operands and results."""
    operands = sum(array.size for array in arrays_of(case).values())
    return operands + sum(result.size for result in results_of(case))


class _Shrinker:
    def __init__(
        self, domain: Domain, judge: Judge, found: Found, deadline: float
    ) -> None:
        self.domain, self.judge, (self.case, self.failure) = domain, judge, found
        self._calls, self._deadline = _CALLS, deadline

    def _has_time(self) -> bool:
        return self._calls > 0 and time.monotonic() < self._deadline

    def _unpinned_arrays(self) -> dict[str, Array]:
        fixed = {*self.case.spec.derived, *self.domain.given}
        return {k: v for k, v in arrays_of(self.case).items() if k not in fixed}

    def _drawn_pins(self, kind: type = Shaped) -> dict[str, Array]:
        """Return the operands that are pinned to one of our own strategies."""
        pins, arrays = self.domain.pins, arrays_of(self.case)
        return {k: v for k, v in arrays.items() if isinstance(pins.get(k), kind)}

    def _accepts(
        self, changes: Arguments, free: Any = (), *, smaller: bool = False
    ) -> bool:
        """Keep a change if the case is still valid, and fails in the same way."""
        with contextlib.suppress(*_INVALID):
            if not self._has_time():
                return False
            case = self.domain.redrawn(self.case, changes, free)
            grown = smaller and size_of(case) >= size_of(self.case)
            if grown or not self._is_in_domain(case):
                return False
            self._calls -= 1
            found = self.judge.failure(case, self.failure.out_layout)
            if found and found.symptom == self.failure.symptom:
                self.case, self.failure = case, found
                return True
        return False

    def _extents(self, case: Case) -> set[tuple[str, int]]:
        return {
            (name, extent)
            for operand, names in self.domain.axis_names(case).items()
            for name, extent in zip(names, case.arguments[operand].shape, strict=True)
            if name
        }

    def _is_in_domain(self, case: Case) -> bool:
        """Refuse an extent that ``dims`` set, or an element beyond ``magnitude``."""
        options, new = (
            self.domain.options,
            self._extents(case) - self._extents(self.case),
        )
        if any(name in options.dims for name, _ in new):
            return False
        low, high = options.magnitude or (0, np.inf)
        for name in {*case.spec.operands, *self._drawn_pins()} - {*case.spec.derived}:
            array, pin = case.arguments.get(name), self.domain.pins.get(name)
            if isinstance(pin, Arrays) and pin.has_range:
                if not pin.allows(case.arguments[name]):
                    return False
            elif isinstance(pin, Indices):
                continue
            elif (
                isinstance(array, np.ndarray) and array is not self.case.arguments[name]
            ):
                sizes = np.abs(array[np.isfinite(array)], dtype=np.float64)
                if ((sizes < low) | (sizes > high)).any():
                    return False
        return self.domain.allows(case)

    def crop_named(self) -> bool:
        """Cut one named extent short, at either end, on every axis with that name."""
        arrays = self._unpinned_arrays() | self._drawn_pins()
        axes = self.domain.axis_names(self.case)
        fixed = {*self.domain.options.dims, *entangled(self.domain.pins)}
        for name, extent in sorted(
            self._extents(self.case), key=lambda p: (-p[1], p[0])
        ):
            sharing = [k for k in axes if name in axes[k]]
            if name in fixed or not arrays.keys() >= set(sharing):
                continue
            for kept in _shorter(extent, max(self.domain.options.min_extent, 1)):
                keys = {
                    k: [kept if n == name else slice(None) for n in axes[k]]
                    for k in sharing
                }
                changes = {
                    k: _cropped(arrays[k], tuple(key)) for k, key in keys.items()
                }
                if self._accepts(changes, smaller=True):
                    return True
        return False

    def crop(self) -> bool:
        """Cut one axis short, at either end, in every operand that shares it."""
        arrays = self._unpinned_arrays()
        axes = {(a - x.ndim, n) for x in arrays.values() for a, n in enumerate(x.shape)}
        least = max(self.domain.options.min_extent, 1)
        for axis, extent in sorted(axes, key=lambda pair: (-pair[1], pair[0])):
            for kept in _shorter(extent, least):
                key: tuple[Any, ...] = (..., kept, *[slice(None)] * (-1 - axis))
                changes = {
                    name: _cropped(x, key)
                    for name, x in arrays.items()
                    if x.ndim >= -axis and x.shape[axis] == extent
                }
                dependent = {*self.case.spec.refitted, *arrays} - changes.keys()
                if (
                    self._accepts(changes, smaller=True)
                    or self._accepts(changes, dependent, smaller=True)
                    or self._accepts(_with_total(arrays, changes, axis), smaller=True)
                ):
                    return True
        return False

    def lower_a_setting(self) -> bool:
        """Make one window, step or pad smaller."""
        spec, pins = self.case.spec, self.domain.pins
        now = records.flattened(self.case.arguments)
        if any(is_dataclass(now.get(name)) for name in pins):  # pinned as a whole
            return False
        return any(
            self._accepts({name: lower}, spec.refitted)
            for name, least in spec.least.items()
            if now.get(name) is not None and name not in pins
            for lower in _lower(now[name], least)
        )

    def make_values_plain(self) -> None:
        data = self._unpinned_arrays().keys() & {*self.case.spec.operands}
        for name in sorted(data | self._drawn_pins(Arrays).keys()):
            for part, plainer in _simplifications(self.case.arguments[name].size):
                if not self._has_time():
                    return
                array = _with_plainer(self.case.arguments[name], part, plainer)
                if array is not None:
                    self._accepts({name: array})


def _cropped(array: Array, key: tuple[Any, ...]) -> Array:
    """Cut an array down. A contiguous one stays contiguous, and a read-only one too."""
    if not array.flags.c_contiguous:
        return np.asarray(array[key])
    copy = np.array(array[key], order="C")
    copy.flags.writeable = array.flags.writeable
    return copy


def _with_total(before: Arguments, cropped: Arguments, axis: int) -> Arguments:
    """Add what was cut off to the first element left, so a long sum stays large."""
    changes = dict(cropped)
    for name, array in cropped.items():
        if is_float(array.dtype):
            with np.errstate(all="ignore"):
                lost = before[name].sum(axis, np.float64) - array.sum(axis, np.float64)
                summed = np.array(array, order="C")
                np.moveaxis(summed, axis, 0)[0] += lost
            if np.isfinite(summed).all():
                changes[name] = summed
    return changes


def _lower(value: Any, least: int) -> Iterator[Any]:
    if isinstance(value, tuple):
        for place, item in enumerate(value):
            yield from (with_item(value, place, n) for n in _lower(item, least))
    else:
        yield from (
            n for n in sorted({least, value // 2, value - 1}) if least <= n < value
        )


def _shorter(extent: int, least: int) -> Iterator[slice]:
    """Cut off half, then a quarter, and so on down to one element."""
    cut = min(extent // 2, extent - least)
    while cut > 0:
        yield from (slice(extent - cut), slice(cut, None))
        cut //= 2


def _simplifications(size: int) -> Iterator[tuple[slice, Callable[[Array], Any]]]:
    """Try all the elements, then halves, quarters and so on."""
    length = size
    while length:
        for start in range(0, size, length):
            for plainer in np.zeros_like, np.sign, np.round:
                yield slice(start, start + length), plainer
        length //= 2


def _with_plainer(
    array: Array, part: slice, plainer: Callable[[Array], Any]
) -> Array | None:
    """Return a copy in the same layout, or ``None`` if nothing would change."""
    flat = array.flatten()
    if array.dtype.kind == "b" and plainer is not np.zeros_like:
        return None
    flat[part] = plainer(flat[part])
    if flat.tobytes() == array.tobytes():
        return None
    copy = Guarded(array)
    copy.overwrite(flat.reshape(array.shape))
    return copy.array
