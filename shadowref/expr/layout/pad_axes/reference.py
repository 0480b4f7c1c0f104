"""NumPy's padding: a border on any axes, of a constant or of copied elements."""

from typing import Any, TypeAlias

import numpy as np

from shadowref.core import Call, Index, Number, Operand, Scalar
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.selections import Positions, Selection, as_range, filled

#: The elements that are added before an axis, and after it.
Pad: TypeAlias = tuple[int, int]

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
        self.src = call.as_stored("src", src)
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
        return tuple(map(self._covering_on, part, self.src.shape, self.widths))

    def _covering_on(self, along: Positions, extent: int, pad: Pad) -> Positions:
        """A part with padding has no gaps, and the whole axis if that is copied."""
        if not any(pad):
            return along
        wanted = as_range(along)
        if pad[0] <= wanted[0] and wanted[-1] < pad[0] + extent:
            return wanted
        return filled(along) if self.mode == "constant" else range(extent + sum(pad))

    def _narrowed(self, part: Selection) -> Narrowing:
        axes = list(map(_unpadded, part, self.src.shape, self.widths))
        widths = tuple(pad for _, pad in axes)
        return [tuple(along for along, _ in axes)], self._resized(part, widths=widths)


def _unpadded(along: Positions, extent: int, pad: Pad) -> tuple[Positions, Pad]:
    """Split some positions into those of the source, and the padding on each side."""
    if not any(pad):
        return along, pad
    wanted = as_range(along)
    start, stop = wanted[0] - pad[0], wanted[-1] + 1 - pad[0]
    inside = range(min(max(start, 0), extent), max(min(stop, extent), 0), wanted.step)
    before = min(max(-start, 0), len(wanted))
    return inside, (before, len(wanted) - len(inside) - before)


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
