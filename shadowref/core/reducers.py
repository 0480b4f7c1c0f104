"""Reducers: how many elements become one."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from shadowref.core import dtypes
from shadowref.core.dtypes import DType, Number, Scalar, is_float


class Reducer:
    """A rule for combining many elements into one, such as a sum or a maximum.

    A reducer that you define runs only on the ``"reference"`` back end.

    Parameters
    ----------
    combine : callable
        Takes the result so far and the next element, both NumPy scalars, and returns
        the new result.
    identity : number or callable
        The starting value, which is also the result of reducing no elements. If it
        depends on the dtype, pass a function that takes the dtype and returns it.
    name : str, optional
        The name to show in error messages. By default the name of ``combine``.

    Attributes
    ----------
    combine : callable
        Combines the result so far with the next element.
    name : str
        The name shown in error messages.

    Examples
    --------
    >>> product = sr.Reducer(lambda a, b: a * b, identity=1, name="product")
    >>> sr.pool([[1, 2], [3, 4]], product, 2).numpy("reference")
    array([[24]])
    """

    def __init__(
        self,
        combine: Callable[[Scalar, Scalar], Scalar],
        identity: Number | Callable[[DType], Number],
        name: str | None = None,
    ) -> None:
        if not callable(combine):
            raise TypeError(f"Reducer: combine must be a function, not {combine!r}")
        self.combine = combine
        self.name: str = name or str(getattr(combine, "__name__", "reducer"))
        self._identity = identity

    def identity(self, dtype: DType) -> Scalar:
        """Return the result of reducing no elements of ``dtype``."""
        value = self._identity(dtype) if callable(self._identity) else self._identity
        return dtypes.fitted(value, dtype, f"the identity of {self.name}")

    def reduce(self, values: Iterable[Scalar], dtype: DType) -> Scalar:
        """Combine ``values``, from first to last, into one scalar of ``dtype``."""
        result = self.identity(dtype)
        for value in values:
            result = self.combine(result, value)
        return dtype.type(result)

    def __repr__(self) -> str:
        return f"red.{self.name}" if is_built_in(self) else f"Reducer({self.name})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if is_built_in(self):
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)


class _Sum(Reducer):
    def reduce(self, values: Iterable[Scalar], dtype: DType) -> Scalar:
        """Add exactly, then round or wrap once: the answer that kernels aim at."""
        if is_float(dtype):
            return dtype.type(exact_sum(values))
        return dtypes.wrapped(sum(map(int, values)), dtype)


class _Product(Reducer):
    def reduce(self, values: Iterable[Scalar], dtype: DType) -> Scalar:
        """Multiply in float64 or exactly, then round or wrap once."""
        if is_float(dtype):
            return dtype.type(math.prod(map(float, values), start=1.0))
        return dtypes.wrapped(math.prod(map(int, values)), dtype)


def exact_sum(values: Iterable[Scalar]) -> float:
    """Return the float64 nearest to the true sum."""
    terms = [float(value) for value in values]
    if special := [term for term in terms if not math.isfinite(term)]:
        return sum(special)
    try:
        return math.fsum(terms)
    except OverflowError:  # perhaps only on the way
        total = sum(map(Fraction, terms), Fraction())
        if abs(total) < 2**1024 - 2**970:
            return float(total)
        return math.inf if total > 0 else -math.inf


SUM: Reducer = _Sum(np.add, 0, "sum")
MAXIMUM = Reducer(np.maximum, lambda dtype: dtypes.limits(dtype)[0], "maximum")
MINIMUM = Reducer(np.minimum, lambda dtype: dtypes.limits(dtype)[1], "minimum")
BUILT_IN = {reducer.name: reducer for reducer in (SUM, MAXIMUM, MINIMUM)}
#: Only ``prod`` and ``cumprod`` have it.
PRODUCT: Reducer = _Product(np.multiply, 1, "prod")

ReducerLike: TypeAlias = Reducer | str


def is_built_in(reducer: Reducer) -> bool:
    """Tell whether the fast back ends have kernels for ``reducer``."""
    return reducer is PRODUCT or BUILT_IN.get(reducer.name) is reducer


def _built_in(name: str) -> Reducer:
    return PRODUCT if name == PRODUCT.name else BUILT_IN[name]
