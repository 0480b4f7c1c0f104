"""``ArrayMethods``: what an expression has because an ndarray has it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadowref import core
from shadowref.core import dtypes, late, ops
from shadowref.core.tracking import escapes

if TYPE_CHECKING:
    from shadowref.core.exp import Exp, Operand
    from shadowref.core.tensor import Tensor

Axes: TypeAlias = int | Sequence[int] | None

_NO_MEMORY = "a lazy expression has no memory to share; call .eval() first"


class ArrayMethods:
    """The methods that NumPy's arrays have, with NumPy's shapes, dtypes and values.

    Each returns a lazy expression, except ``copy``, ``item`` and ``tolist``, which
    evaluate at once. A reduction takes ``axis``, an integer or a tuple, and by default
    reduces all the axes. With ``keepdims=True`` the reduced axes stay in the result
    with length 1, so that the result broadcasts against the input.

    Examples
    --------
    >>> x = sr.Tensor([[1.0, 2.0, 6.0], [0.0, 3.0, 3.0]])
    >>> (x - x.mean(-1, keepdims=True)).max(0).tolist()
    [-2.0, 1.0, 3.0]
    """

    @property
    def _exp(self) -> Exp:
        return cast("Exp", self)

    # Reductions

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Sum the elements. Integers and bools are added as 64-bit integers."""
        return core.reductions.total(self._exp, axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Multiply the elements. Integers and bools are multiplied in 64 bits."""
        return cast("Exp", late.prod(self, axis, keepdims=keepdims))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Take the mean. The mean of integers or bools is a float64."""
        return core.reductions.mean(self._exp, axis, keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Exp:
        """Take the variance: the sum of squared deviations over ``count - ddof``."""
        return core.reductions.spread("var", self._exp, axis, ddof, keepdims)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Exp:
        """Take the standard deviation: the square root of :meth:`var`."""
        return core.reductions.spread("std", self._exp, axis, ddof, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Take the maximum, which is NaN if any element is. Empty axes are refused."""
        return core.reductions.extreme("max", self._exp, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Take the minimum, which is NaN if any element is. Empty axes are refused."""
        return core.reductions.extreme("min", self._exp, axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Tell whether some element is not 0."""
        return core.reductions.truth("any", self._exp, axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Exp:
        """Tell whether no element is 0."""
        return core.reductions.truth("all", self._exp, axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Exp:
        """Give the index of the first maximum, along one axis or in ``ravel()``."""
        return core.reductions.position("argmax", self._exp, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Exp:
        """Give the index of the first minimum, along one axis or in ``ravel()``."""
        return core.reductions.position("argmin", self._exp, axis, keepdims)

    def cumsum(self, axis: int | None = None) -> Exp:
        """Take the cumulative sum, along one axis or of ``ravel()``."""
        return cast("Exp", late.cumsum(self, axis))

    def cumprod(self, axis: int | None = None) -> Exp:
        """Take the cumulative product, along one axis or of ``ravel()``."""
        return cast("Exp", late.cumprod(self, axis))

    # Layout

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> Exp:
        """Give the elements another shape, in row-major order. One length may be -1."""
        _hide_from_masked_arrays()
        if order != "C":
            raise ValueError(f"reshape: order={order!r} is not supported, only 'C'")
        if not shape:
            raise TypeError("reshape needs a shape. For no axes, pass ().")
        return cast("Exp", late.reshape(self, _unpacked(shape)))

    def ravel(self) -> Exp:
        """Lay the elements out as a vector, in row-major order."""
        return cast("Exp", late.reshape(self, self._exp.size))

    def squeeze(self, axis: Axes = None) -> Exp:
        """Drop some axes of extent 1, or by default all of them."""
        check, shape = core.call.Call("squeeze"), self._exp.shape
        ones = [place for place, extent in enumerate(shape) if extent == 1]
        gone = ones if axis is None else check.axes("axis", axis, len(shape))
        if not set(gone) <= set(ones):
            raise check.error(f"axis={axis} of {shape} does not have the extent 1")
        kept = [extent for place, extent in enumerate(shape) if place not in gone]
        return cast("Exp", late.reshape(self, kept))

    def transpose(self, *axes: Axes) -> Exp:
        """Permute the axes. By default their order is reversed."""
        _hide_from_masked_arrays()
        return cast("Exp", late.transpose(self, _unpacked(axes) if axes else None))

    def swapaxes(self, axis1: int, axis2: int) -> Exp:
        """Exchange two axes."""
        check, order = core.call.Call("swapaxes"), list(range(self._exp.ndim))
        first = check.axis("axis1", axis1, len(order))
        second = check.axis("axis2", axis2, len(order))
        order[first], order[second] = second, first
        return cast("Exp", late.transpose(self, order))

    @property
    def mT(self) -> Exp:
        """The transpose of each matrix in a stack: the last two axes, exchanged."""
        core.call.Call("mT").as_stored("the operand", self, "..., rows, columns")
        return self.swapaxes(-2, -1)

    # Values

    def astype(self, dtype: DTypeLike) -> Exp:
        """Convert the elements, as :func:`~shadowref.tcast` does."""
        return cast("Exp", late.tcast(self, dtype))

    def view(self, dtype: DTypeLike) -> Exp:
        """Read the same bits as another dtype. Another size changes the last axis."""
        return cast("Exp", late.view(self, dtype))

    def clip(self, min: Operand | None = None, max: Operand | None = None) -> Exp:
        """Limit the elements to the interval from ``min`` to ``max``."""
        result = self._exp
        for bound, clamp, end in (min, ops.maximum, 0), (max, ops.minimum, 1):
            if bound is not None and not _is_beyond(bound, result, end):
                result = ops.clipped_by(clamp, result, bound)
        return ops.identity(result) if result is self else result

    def copy(self) -> Tensor:
        """Evaluate now, into a fresh tensor."""
        return self._exp.eval()

    def item(self) -> Any:
        """Evaluate the only element now, as a Python number."""
        if self._exp.size != 1:
            shape = self._exp.shape
            raise core.call.Call("item").error(f"the shape {shape} is not one number")
        return self._exp.numpy().item()

    def tolist(self) -> Any:
        """Evaluate now, into nested lists of Python numbers."""
        return self._exp.numpy().tolist()

    # Python's and NumPy's own conversions

    def __len__(self) -> int:
        if not self._exp.shape:
            raise TypeError("an expression with no axes has no length")
        return self._exp.shape[0]

    def __format__(self, spec: str) -> str:
        return format(self._only_element(), spec) if spec else str(self)

    def __bool__(self) -> bool:
        if self._exp.size != 1:
            raise TypeError(
                f"an expression of shape {self._exp.shape} has no truth value. Use "
                ".any() or .all(), or choose with op.where(condition, a, b)."
            )
        return bool(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def _only_element(self) -> Any:
        if self._exp.size != 1:
            shape = self._exp.shape
            raise TypeError(f"an expression of shape {shape} is not one number")
        return self._exp.numpy().item()

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        if copy is False:
            raise ValueError(_NO_MEMORY)
        tensor = self._exp.eval()
        escapes.note_conversion(tensor)
        return np.asarray(tensor.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        raise BufferError(_NO_MEMORY)

    def __dlpack_device__(self) -> tuple[int, int]:
        raise BufferError(_NO_MEMORY)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return core.ufuncs.dispatch(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        return core.ufuncs.dispatch_function(function, types, args, kwargs)


def _hide_from_masked_arrays() -> None:
    """Make ``np.ma.reshape`` and ``np.ma.transpose`` give NumPy's arrays, as all do.

    They offer no hook, but convert whatever lacks the method of their name.
    """
    if sys._getframe(2).f_globals.get("__name__") == "numpy.ma.core":
        raise AttributeError("an expression is no masked array")


def _unpacked(given: tuple[Any, ...]) -> Any:
    """Let ``f(2, 3)`` and ``f((2, 3))`` mean the same."""
    return given[0] if len(given) == 1 else given


def _is_beyond(bound: Any, src: Exp, end: int) -> bool:
    """Tell whether a Python integer lies outside that end of an integer dtype."""
    if type(bound) is not int or src.dtype.kind not in "iu":
        return False
    limit = dtypes.limits(src.dtype)[end]
    return bound > limit if end else bound < limit
