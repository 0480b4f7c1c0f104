"""NumPy's padding: a border on any axes, of a constant or of copied elements."""

from typing import Any

import numpy as np

from shadowref.core import Call, Exp, Index, Number, Operand, Scalar
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.selections import Selection, whole

MODES = ("constant", "edge", "reflect", "wrap")


class PadAxesExp(NarrowableExp):
    """The lazy result of :func:`pad_axes`.

    Attributes
    ----------
    src : Exp
        The operand.
    widths : tuple of (int, int)
        For each axis, the elements added before it and after it.
    mode : str
        How the border is filled: ``"constant"``, ``"edge"``, ``"reflect"`` or
        ``"wrap"``.
    value : number
        The border's value in the mode ``"constant"``.
    """

    _function = "pad_axes"
    _operand_names = ("src",)
    _parameter_names = ("widths", "mode")
    _number_name = "value"

    def __init__(
        self, src: Operand, widths: Any, mode: str = "constant", value: Number = 0
    ) -> None:
        call = Call("pad_axes")
        self.src = call.operand("src", src)
        if not isinstance(mode, str) or mode not in MODES:
            names = ", ".join(map(repr, MODES))
            raise ValueError(f"pad_axes: mode={mode!r} is none of {names}")
        self.widths, self.mode = _pairs(call, widths, self.src.ndim), mode
        self.value = call.input("value", value, self.src.dtype)
        shape = []
        for extent, (before, after) in zip(self.src.shape, self.widths, strict=True):
            if mode != "constant" and not extent and before + after:
                raise call.error(
                    f"mode={mode!r} has nothing to copy in {self.src.shape}"
                )
            shape.append(before + extent + after)
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        source = []
        for i, extent, (before, _) in zip(
            index, self.src.shape, self.widths, strict=True
        ):
            position = i - before
            if 0 <= position < extent:
                source.append(position)
            elif self.mode == "constant":
                return self.dtype.type(self.value)
            elif self.mode == "edge":
                source.append(0 if position < 0 else extent - 1)
            elif self.mode == "wrap":
                source.append(position % extent)
            else:  # forwards and then backwards, without repeating either end
                period = max(2 * (extent - 1), 1)
                source.append(min(position % period, -position % period))
        return self.src.at(*source)

    def _fan_in(self) -> list[float]:
        return [self.src.size / (self.size or 1) if self.mode == "constant" else 1]

    def _covering(self, part: Selection) -> Selection:
        return self._whole_where_padded(part, self)

    def _narrowed(self, part: Selection) -> Narrowing:
        return [self._whole_where_padded(part, self.src)], self._resized(part)

    def _whole_where_padded(self, part: Selection, node: Exp) -> Selection:
        axes = zip(part, whole(node), self.widths, strict=True)
        return tuple(every if any(pad) else along for along, every, pad in axes)


def _pairs(call: Call, widths: Any, ndim: int) -> tuple[tuple[int, int], ...]:
    if not ndim:
        return ()
    try:
        pairs = np.broadcast_to(np.array(widths, object), (ndim, 2))
    except ValueError:
        raise call.error(
            f"widths={widths!r} must be a number, a pair (before, after), or a pair "
            f"for each of the {ndim} axes"
        ) from None
    return tuple((call.pad("widths", a), call.pad("widths", b)) for a, b in pairs)


def pad_axes(
    src: Operand, widths: Any, mode: str = "constant", value: Number = 0
) -> PadAxesExp:
    r"""Add a border on any axes, as ``np.pad`` does.

    .. math:: out[i] = src[i - before] \text{ if that exists, else as the mode says}

    Parameters
    ----------
    src : Exp or array_like
    widths : int, (int, int), or a sequence of pairs
        How many elements go before and after: the same on every axis, or a pair for
        each.
    mode : {"constant", "edge", "reflect", "wrap"}
        How the border is filled. ``"constant"`` uses ``value``. For ``1 2 3`` with a
        border of two, ``"edge"`` gives ``1 1 1 2 3 3 3``, ``"reflect"`` gives
        ``3 2 1 2 3 2 1``, and ``"wrap"`` gives ``2 3 1 2 3 1 2``.
    value : number
        The border's value in the mode ``"constant"``. It must fit the dtype of ``src``.

    Returns
    -------
    PadAxesExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.pad_axes([1, 2, 3], (2, 1), "reflect").numpy()
    array([3, 2, 1, 2, 3, 2])
    """
    return PadAxesExp(src, widths, mode, value)
