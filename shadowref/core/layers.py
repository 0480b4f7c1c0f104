"""What the layers' definitions share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from shadowref.core import dtypes, late
from shadowref.core.call import Call, in_dtype
from shadowref.core.exp import Exp
from shadowref.core.reducers import exact_sum

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """Have the reference call a node's method once for each set of arguments.

    Otherwise every element of a row would work out the row's statistics again.
    """

    @functools.wraps(method)
    def once(node: Exp, *arguments: Any) -> Any:
        return late.remember(method, node, arguments)

    return cast("Method", once)


def per_channel(call: Call, name: str, value: Any, src: Exp, axis: int) -> Exp | None:
    """Wrap an optional vector, in the dtype of ``src`` or in that of its arithmetic."""
    if value is None:
        return None
    why = f"one value for each place on axis {axis} of src, {src.shape}"
    vector = call.shaped(name, value, (src.shape[axis],), why)
    if vector.dtype == src.dtype:
        return vector
    return in_dtype(vector, dtypes.accumulator(src.dtype))


def epsilon(call: Call, eps: Any) -> float:
    """Check the number that keeps a norm from dividing by 0."""
    number = float(call.number("eps", eps))
    if not 0 <= number < math.inf:
        raise ValueError(f"{call.function}: eps={eps!r} must be finite, and at least 0")
    return number


def mean_and_variance(values: Sequence[np.float64]) -> tuple[float, float]:
    """Take the mean off first: ``mean(x * x) - mean(x) ** 2`` loses digits."""
    mean = exact_sum(values) / len(values)
    return mean, exact_sum((x - mean) ** 2 for x in values) / len(values)


def scaled_and_shifted(
    value: np.float64, weight: Exp | None, bias: Exp | None, channel: int
) -> np.float64:
    """Return ``value * weight[channel] + bias[channel]``, as far as those exist."""
    if weight is not None:
        value *= float(weight.at(channel))
    return value if bias is None else value + float(bias.at(channel))


def shifted_log_sum(scores: Sequence[np.float64]) -> tuple[np.float64, np.float64]:
    """Return the highest score, and ``log(sum(exp(score - highest)))``.

    Their sum is ``log(sum(exp(score)))``, and on the way no ``exp`` overflows.
    """
    highest = np.max(scores, initial=-np.inf)
    return highest, np.log(exact_sum(np.exp(score - highest) for score in scores))


def to_last(src: Exp, axis: int) -> Exp:
    """Move an axis to the end, and keep the others in their order."""
    if axis == src.ndim - 1:
        return src
    return src.transpose(*(a for a in range(src.ndim) if a != axis), axis)


def from_last(src: Exp, axis: int) -> Exp:
    """Undo :func:`to_last`."""
    last = src.ndim - 1
    return (
        src if axis == last else src.transpose(*range(axis), last, *range(axis, last))
    )


def along_axis(call: Call, of_rows: Callable[[Exp], Exp], src: Any, axis: Any) -> Exp:
    """Apply a function of rows, which keeps their shape, along any axis."""
    operand = call.floats("src", call.operand("src", src, "..., classes"))
    place = call.axis("axis", axis, operand.ndim)
    return from_last(of_rows(to_last(operand, place)), place)
