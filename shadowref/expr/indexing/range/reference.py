"""Evenly spaced numbers."""

import math

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, Index, MakeTensorExp, Number, Scalar, dtypes
from shadowref.core.dtypes import is_float


class RangeExp(MakeTensorExp):
    """The lazy result of :func:`range`.

    Attributes
    ----------
    start, stop, step : number
        The first value, the end of the interval (which is left out), and the spacing.
    repeat : int
        How many times each value appears.
    """

    _function = "range"
    _parameter_names = ("_progression", "repeat")

    def __init__(
        self,
        start: Number,
        stop: Number,
        step: Number = 1,
        repeat: int = 1,
        dtype: DTypeLike = np.float32,
    ) -> None:
        call, element = Call("range"), dtypes.supported(dtype, "range")
        self.start, self.stop = call.number("start", start), call.number("stop", stop)
        self.step, self.repeat = (
            call.number("step", step),
            call.integer("repeat", repeat, least=1),
        )
        count = _count(call, self.start, self.stop, self.step)
        #: The numbers that elements are computed from: exact, or in float64.
        self._first, self._stride = float(self.start), float(self.step)
        if not is_float(element):
            if self.start % 1 or self.step % 1:
                raise call.dtype_error(
                    f"start={start} and step={step} must be whole for {element}"
                )
            self._first, self._stride = int(self.start), int(self.step)
        #: As text, which tells 0.0 from -0.0.
        self._progression = repr((self._first, self._stride))
        if count:
            call.number("start", self._first, element)
            call.number(
                "the last value", self._first + (count - 1) * self._stride, element
            )
        super().__init__((count * self.repeat,), element)

    def _at(self, index: Index) -> Scalar:
        return self.dtype.type(self._first + index[0] // self.repeat * self._stride)

    def _cost(self) -> float:
        return 2


def _count(call: Call, start: Number, stop: Number, step: Number) -> int:
    """Count the values as ``np.arange`` does, before anything is rounded to a dtype."""
    given = f"start={start}, stop={stop} and step={step}"
    if step == 0 or not all(abs(number) < 2**1023 for number in (start, stop, step)):
        raise call.error(f"{given} must be finite, and step must not be 0")
    if all(isinstance(number, int) for number in (start, stop, step)):
        return max(-int((start - stop) // step), 0)
    return math.ceil(min(max((stop - start) / step, 0), 2**63))


def range(
    start: Number,
    stop: Number,
    step: Number = 1,
    repeat: int = 1,
    dtype: DTypeLike = np.float32,
) -> RangeExp:
    r"""Count from ``start`` towards ``stop``, which is left out.

    .. math:: out[i] = start + \lfloor i / repeat \rfloor \cdot step

    Parameters
    ----------
    start, stop, step : number
        There are ``ceil((stop - start) / step)`` values, or none, as in ``np.arange``.
    repeat : int
        How many times each value appears.
    dtype : dtype
        Floats are computed in float64 and rounded once. Integers are exact.

    Returns
    -------
    RangeExp
        A lazy vector that takes no memory, and can be combined with tensors on any
        device.

    Examples
    --------
    >>> sr.range(3, 0, -1, repeat=2, dtype="int64").numpy()
    array([3, 3, 2, 2, 1, 1])
    """
    return RangeExp(start, stop, step, repeat, dtype)
