"""Arm Compute Library's description of a pooling layer, and the windows it implies."""

import enum
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from shadowref.core import Call, Pair, Windows

Choice = TypeVar("Choice", bound=enum.Enum)


class PoolingType(enum.StrEnum):
    """What a pooling layer makes of each window."""

    #: The largest element. Padding is left out, so it is never the largest.
    MAX = "MAX"
    #: The mean. For integers it is rounded, and a half goes away from zero.
    AVG = "AVG"
    #: The square root of the mean of the squares.
    L2 = "L2"


class DimensionRoundingType(enum.StrEnum):
    """What happens when the last step would take a window past the padded edge."""

    #: That window is dropped.
    FLOOR = "FLOOR"
    #: It is kept and cut off, if it still covers some data.
    CEIL = "CEIL"


def _one_or_pair(call: Call, name: str, value: Any, least: int) -> Pair:
    pair = call.pair(name, value, least)
    return pair if np.ndim(value) else pair[0]


def _member(call: Call, name: str, value: Any, choices: type[Choice]) -> Choice:
    if isinstance(value, str) and value.upper() in choices.__members__:
        return choices[value.upper()]
    raise ValueError(
        f"{call.function}: {name}={value!r} is none of {', '.join(choices.__members__)}"
    )


@dataclass(frozen=True)
class PadStrideInfo:
    """Steps and padding of a pooling layer. As in Arm's class, x comes first.

    Attributes
    ----------
    stride_x, stride_y : int
        The step from one window to the next, across and down.
    pad_x, pad_y : int or (int, int)
        Padding on both sides, or ``(before, after)``. Less than the window's size.
    round : DimensionRoundingType or str
        Whether a last, partial step gives an output.
    """

    stride_x: int = 1
    stride_y: int = 1
    pad_x: Pair = 0
    pad_y: Pair = 0
    round: DimensionRoundingType | str = DimensionRoundingType.FLOOR

    def __post_init__(self) -> None:
        call = Call("PadStrideInfo")
        vars(self).update(
            stride_x=call.integer("stride_x", self.stride_x, least=1),
            stride_y=call.integer("stride_y", self.stride_y, least=1),
            pad_x=_one_or_pair(call, "pad_x", self.pad_x, least=0),
            pad_y=_one_or_pair(call, "pad_y", self.pad_y, least=0),
            round=_member(call, "round", self.round, DimensionRoundingType),
        )


@dataclass(frozen=True)
class PoolingLayerInfo:
    """Everything that :func:`pooling_layer` needs to know besides its input.

    Attributes
    ----------
    pool_type : PoolingType or str
        Maximum, average or root mean square.
    pool_size : int or (int, int)
        The window, as ``(y, x)``.
    pad_stride_info : PadStrideInfo
        Steps, padding and rounding. The default step is 1, unlike :func:`pool`'s.
    exclude_padding : bool
        If true, an average divides by the number of real elements in its window. If
        false, it counts the padding too. Either way it does not count positions beyond
        the padding, which a last window may reach with ``CEIL``.

    Examples
    --------
    >>> sr.PoolingLayerInfo("AVG", 3, sr.PadStrideInfo(2, 2)).pool_type
    <PoolingType.AVG: 'AVG'>
    """

    pool_type: PoolingType | str = PoolingType.MAX
    pool_size: Pair = 2
    pad_stride_info: PadStrideInfo = PadStrideInfo()
    exclude_padding: bool = False

    def __post_init__(self) -> None:
        call = Call("PoolingLayerInfo")
        if not isinstance(self.pad_stride_info, PadStrideInfo):
            raise TypeError(
                f"PoolingLayerInfo: pad_stride_info={self.pad_stride_info!r} is not "
                "a PadStrideInfo"
            )
        vars(self).update(
            pool_type=_member(call, "pool_type", self.pool_type, PoolingType),
            pool_size=_one_or_pair(call, "pool_size", self.pool_size, least=1),
            exclude_padding=bool(self.exclude_padding),
        )


@dataclass(frozen=True)
class LayerAxis:
    """One spatial axis of a pooling layer. The two never affect each other."""

    windows: Windows
    #: A window's divisor counts its positions within ``range(*counted)``.
    counted: tuple[int, int]

    def reads(self, i: int) -> range:
        """Return the positions of window ``i`` that hold data. Never empty."""
        return self.windows.reads(i)

    def divisor(self, i: int) -> int:
        """Return this axis's share of what window ``i``'s sum is divided by."""
        first, end = self.counted
        start = i * self.windows.stride - self.windows.before
        return len(range(max(start, first), min(start + self.windows.size, end)))


def layer_axes(
    call: Call, info: PoolingLayerInfo, height: int, width: int
) -> tuple[LayerAxis, LayerAxis]:
    """Check ``info`` against an image, and return its axes as ``(y, x)``."""
    if not isinstance(info, PoolingLayerInfo):
        raise TypeError(f"{call.function}: info={info!r} is not a PoolingLayerInfo")
    steps = info.pad_stride_info
    size_y, size_x = call.pair("pool_size", info.pool_size)
    return (
        _axis(call, info, "y", height, size_y, steps.stride_y, steps.pad_y),
        _axis(call, info, "x", width, size_x, steps.stride_x, steps.pad_x),
    )


def _axis(
    call: Call,
    info: PoolingLayerInfo,
    name: str,
    extent: int,
    size: int,
    stride: int,
    pad: Pair,
) -> LayerAxis:
    before, after = (call.pad(f"pad_{name}", p) for p in call.pair("pad", pad, 0))
    if max(before, after) >= size:
        raise call.error(
            f"pad_{name}={pad} must be less than pool_size={info.pool_size}, or a "
            "window could lie wholly in the padding"
        )
    spare = extent + before + after - size
    if info.pad_stride_info.round is DimensionRoundingType.CEIL:
        spare += stride - 1
    number = spare // stride + 1
    if (number - 1) * stride - before >= extent:  # the last would start past the data
        number -= 1
    if extent < 1 or number < 1:
        raise call.error(
            f"pool_size={info.pool_size} with pad_{name}={pad} leaves no window on "
            f"the {name} axis, whose extent is {extent}"
        )
    counted = (0, extent) if info.exclude_padding else (-before, extent + after)
    return LayerAxis(Windows(extent, size, stride, before, number), counted)
