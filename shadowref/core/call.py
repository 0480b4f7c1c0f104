"""Argument checks shared by the expressions. Every message names the function."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from shadowref.core import dtypes, exp, late, reducers, tensor
from shadowref.core.dtypes import DType, Number, is_float
from shadowref.core.errors import DTypeError, ShapeError
from shadowref.core.reducers import Reducer
from shadowref.core.symbols import Symbol, fixed

_MAX_RANK = 32
#: Kernels add a pad to an extent and a window, in 64 bits.
_MAX_PAD = 2**60
_NUMBERS = int, float, np.generic, Symbol


def as_exp(value: Any) -> exp.Exp:
    """Return ``value`` as an expression, without copying an array."""
    if isinstance(value, exp.Exp):
        return value
    if isinstance(value, _NUMBERS):
        scalar: exp.Exp = late.ScalarExp(value)
        return scalar
    return tensor.Tensor(value)


def in_dtype(operand: exp.Exp, dtype: Any) -> exp.Exp:
    """Cast an operand, unless it has that dtype already."""
    return operand if operand.dtype == dtype else operand.astype(dtype)


def is_several(value: Any) -> bool:
    """Tell a sequence of numbers from a single one."""
    is_iterable = isinstance(value, Iterable) and not isinstance(value, str)
    return is_iterable and getattr(value, "ndim", 1) > 0


class Call:
    """Checks the arguments of one call to ``function``."""

    def __init__(self, function: str) -> None:
        self.function = function

    def error(self, message: str) -> ShapeError:
        """Return a ``ShapeError`` for the caller to raise."""
        return ShapeError(f"{self.function}: {message}")

    def dtype_error(self, message: str) -> DTypeError:
        """Return a ``DTypeError`` for the caller to raise."""
        return DTypeError(f"{self.function}: {message}")

    def operand(self, name: str, value: Any, axes: str = "...") -> exp.Exp:
        """Wrap an operand whose rank suits ``axes``, such as ``"..., rows"``.

        Codes, which have no arithmetic, are widened.
        """
        operand = self.as_stored(name, value, axes)
        if dtypes.is_code(operand.dtype):
            return operand.astype(dtypes.accumulator(operand.dtype))
        return operand

    def as_stored(self, name: str, value: Any, axes: str = "...") -> exp.Exp:
        """Do as :meth:`operand` does, but leave codes as they are."""
        if axes == "..." and isinstance(value, exp.Exp):
            return value
        try:
            operand = as_exp(value)
        except DTypeError as error:
            raise self.dtype_error(f"{name} is refused. {error}") from None
        named = axes.count(",") + 1 - ("..." in axes)
        if operand.ndim < named or (operand.ndim > named and "..." not in axes):
            raise self.error(
                f"{name} must have the axes ({axes}), but its shape is {operand.shape}"
            )
        return operand

    def shaped(self, name: str, value: Any, shape: exp.Shape, why: str) -> exp.Exp:
        """Wrap an operand that must have exactly ``shape``."""
        operand = self.operand(name, value)
        if operand.shape != shape:
            raise self.error(f"{name} has shape {operand.shape}, not {shape}, {why}")
        return operand

    def per_row(self, name: str, value: Any, src: exp.Exp) -> exp.Exp:
        """Wrap an operand that has one element for each row of ``src``."""
        return self.shaped(name, value, src.shape[:-1], "one per row of src")

    def one_row_each(self, name: str, value: Any, index: exp.Exp) -> exp.Exp:
        """Wrap an operand that has one row for each element of ``index``."""
        operand = self.operand(name, value)
        if operand.shape[: index.ndim] != index.shape:
            raise self.error(
                f"{name} has shape {operand.shape}, which must begin with that of "
                f"index, {index.shape}"
            )
        return operand

    def indices(self, name: str, operand: exp.Exp) -> exp.Exp:
        """Check that an operand can hold indices."""
        if operand.dtype.kind == "b":
            raise self.dtype_error(f"{name} must hold integers or floats, not bool")
        return operand

    def floats(self, name: str, operand: exp.Exp) -> exp.Exp:
        """Check that an operand holds floating-point numbers."""
        if not is_float(operand.dtype):
            raise self.dtype_error(
                f"{name} must hold floats, not {operand.dtype}. Cast it with tcast."
            )
        return operand

    def same_dtype(self, **operands: exp.Exp) -> DType:
        """Return the dtype that all of ``operands`` must share."""
        (first_name, first), *others = operands.items()
        for name, other in others:
            if other.dtype != first.dtype:
                raise self.dtype_error(
                    f"{name} is {other.dtype} but {first_name} is {first.dtype}. "
                    "Cast one with tcast."
                )
        return first.dtype

    def summable(self, dtype: DType) -> DType:
        """Refuse to add up bools."""
        if dtype.kind == "b":
            raise self.dtype_error(
                "a sum of bool is refused. To count, use tcast(src, 'int64') first."
            )
        return dtype

    def reducer(self, value: Any, dtype: DType) -> Reducer:
        """Return the reducer that ``value`` is or names."""
        if isinstance(value, str) and value in reducers.BUILT_IN:
            value = reducers.BUILT_IN[value]
        if not isinstance(value, Reducer):
            raise (ValueError if isinstance(value, str) else TypeError)(
                f"{self.function}: reducer={value!r} is not 'sum', 'maximum', "
                "'minimum' or a Reducer"
            )
        if value is reducers.SUM:
            self.summable(dtype)
        return value

    def reducer_with_gradient(self, value: Any, dtype: DType) -> Reducer:
        """Return a reducer whose gradient is known, for gradients of ``dtype``."""
        reducer = self.reducer(value, self.summable(dtype))
        if not reducers.is_built_in(reducer):
            raise ValueError(
                f"{self.function}: the gradient of reducer={reducer!r} is not known. "
                "Use 'sum', 'maximum' or 'minimum'."
            )
        return reducer

    def number(self, name: str, value: Any, dtype: DType | None = None) -> Number:
        """Return a Python number, which must fit ``dtype`` if one is given."""
        value = fixed(value)
        number = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, int | float):
            raise TypeError(f"{self.function}: {name}={value!r} is not a real number")
        if dtype is not None and not dtypes.fits(number, dtype):
            raise self.dtype_error(f"{name}={value!r} does not fit {dtype}")
        return number

    def input(self, name: str, value: Any, dtype: DType) -> Any:
        """Do as :meth:`number` does, but let a symbol through if it fits."""
        if isinstance(value, Symbol) and dtypes.fits(value, dtype):  # type: ignore[arg-type]
            return value.item() if isinstance(value, np.generic) else value
        return self.number(name, value, dtype)

    def integer(self, name: str, value: Any, least: int | None = None) -> int:
        """Return a Python integer of at least ``least``."""
        return self._integer(name, value, value, least)

    def integers(self, name: str, value: Any, least: int | None = None) -> exp.Shape:
        """Return a tuple of integers. One alone counts as a tuple of one."""
        if type(value) is tuple:  # usually all is well, and a glance shows it
            for item in value:
                if type(item) is not int or (least is not None and item < least):
                    break
            else:
                return value
        items = value if is_several(value) else [value]
        return tuple([self._integer(name, item, value, least) for item in items])

    def _integer(self, name: str, item: Any, whole: Any, least: int | None) -> int:
        try:
            number = None if type(item) is bool else operator.index(item)
        except TypeError:
            number = None
        if number is None:
            raise TypeError(f"{self.function}: {name}={whole!r} takes integers only")
        if least is not None and number < least:
            raise self.error(f"{name}={whole!r} must be at least {least}")
        return number

    def pair(self, name: str, value: Any, least: int = 1) -> tuple[int, int]:
        """Return ``(y, x)`` from one integer or two."""
        if type(value) is int and value >= least:
            return value, value
        numbers = self.integers(name, value, least)
        if len(numbers) != 2 and (len(numbers) != 1 or isinstance(value, list | tuple)):
            raise self.error(f"{name}={value!r} must be one integer or a pair")
        return numbers[0], numbers[-1]

    def pad(self, name: str, value: Any) -> int:
        """Return how far windows reach past the data."""
        pad = self.integer(name, value, least=0)
        if pad >= _MAX_PAD:
            raise self.error(f"{name}={pad} must be less than 2**60")
        return pad

    def window(
        self, image: exp.Exp, ksize: Any, kstride: Any
    ) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return the size and step of windows that fit the last two axes."""
        size = self.pair("ksize", ksize)
        if size[0] > image.shape[-2] or size[1] > image.shape[-1]:
            raise self.error(
                f"ksize={size} does not fit the last two axes of shape {image.shape}. "
                "Shrink the window or pad the image; if it is channels-last, "
                "transpose it first."
            )
        return size, size if kstride is None else self.pair("kstride", kstride)

    def shape(self, name: str, value: Any) -> exp.Shape:
        """Return a shape that the kernels can index."""
        shape = self.integers(name, value, least=0)
        if len(shape) > _MAX_RANK:
            raise self.error(f"{name}={shape} has more than {_MAX_RANK} axes")
        exp.checked_size(self.function, shape)
        return shape

    def axis(self, name: str, value: Any, ndim: int) -> int:
        """Return an axis in ``range(ndim)``. Negative ones count from the end."""
        axis = self.integer(name, value)
        if not -ndim <= axis < ndim:
            raise self.error(f"{name}={axis} is out of range for {ndim} axes")
        return axis % ndim

    def axes(self, name: str, value: Any, ndim: int) -> tuple[int, ...]:
        """Return distinct axes in ``range(ndim)``."""
        given = self.integers(name, value)
        if not all(-ndim <= axis < ndim for axis in given):
            raise self.error(f"{name}={given} is out of range for {ndim} axes")
        axes = tuple(axis % ndim for axis in given)
        if len(set(axes)) != len(axes):
            raise self.error(f"{name}={given} repeats an axis")
        return axes

    def permutation(self, name: str, value: Any, ndim: int) -> tuple[int, ...]:
        """Return every axis once."""
        axes = self.axes(name, value, ndim)
        if len(axes) != ndim:
            raise self.error(f"{name}={value!r} must name each of the {ndim} axes")
        return axes
