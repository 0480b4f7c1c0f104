"""The geometry of a sliding window along one axis."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

#: One number for both spatial axes, or ``(y, x)``.
Pair: TypeAlias = int | tuple[int, int]


class Windows(NamedTuple):
    """Windows along one axis.

    Window ``i`` has ``size`` *taps*, ``dilation`` apart, from ``i * stride - before``
    on. Only those in ``range(extent)`` meet data. There are ``number`` windows.
    """

    extent: int
    size: int
    stride: int
    before: int
    number: int
    dilation: int = 1

    @property
    def span(self) -> int:
        """The distance from a window's first tap to just past its last."""
        return (self.size - 1) * self.dilation + 1

    def reads(self, i: int) -> range:
        """Return the positions of the data that window ``i`` meets."""
        start = i * self.stride - self.before
        first = start if start >= 0 else start % self.dilation
        return range(first, min(start + self.span, self.extent), self.dilation)

    def tap(self, i: int, position: int) -> int:
        """Return which tap of window ``i`` lies at ``position``."""
        return (position + self.before - i * self.stride) // self.dilation

    def meetings(self, position: int) -> Iterator[tuple[int, int]]:
        """Yield each window that has a tap at ``position``, and that tap."""
        offset = position + self.before
        first = max(-((self.span - 1 - offset) // self.stride), 0)
        for i in reversed(range(first, min(offset // self.stride + 1, self.number))):
            tap, between = divmod(offset - i * self.stride, self.dilation)
            if not between:
                yield i, tap

    @property
    def after(self) -> int:
        """How far the last window ends past the data. It may be negative."""
        return (self.number - 1) * self.stride + self.span - self.before - self.extent

    def under(self, windows: range) -> range:
        """Return the positions from the start of some windows to their end."""
        first, last = (i * self.stride - self.before for i in (windows[0], windows[-1]))
        return range(max(first, 0), min(last + self.span, self.extent))

    def meeting_data(self, windows: range) -> range:
        """Return some windows. If all lie in the padding, add some that reach data."""
        if self.under(windows):
            return windows
        first = min(-(-self.before // self.stride), self.number - 1)
        last = min((self.extent - 1 + self.before) // self.stride, self.number - 1)
        grown = range(min(windows[0], last), max(windows[-1], first) + 1)
        return grown if self.under(grown) else range(self.number)

    def only(self, windows: range, data: range) -> "Windows":
        """Return some of these windows, over a stretch of data that holds theirs."""
        stride = self.stride * windows.step if len(windows) > 1 else 1
        before = data.start + self.before - windows[0] * self.stride
        return Windows(
            len(data), self.size, stride, before, len(windows), self.dilation
        )

    @classmethod
    def single(cls, extent: int) -> "Windows":
        """Return a window for each element, which leaves an axis as it is."""
        return cls(extent, 1, 1, 0, extent)

    # The rest is for windows with no dilation.

    def covering(self, position: int) -> range:
        """Return the numbers of the windows that cover ``position``."""
        offset = position + self.before
        first = (offset - self.size) // self.stride + 1  # first to end after it
        last = offset // self.stride  # last to start at or before it
        return range(max(first, 0), min(last + 1, self.number))

    def clamped(self) -> "Windows":
        """Return the same windows in numbers that a machine word holds.

        Python accepts a stride of ``2**70``. Any step or size that reaches past the
        end of the data acts like one that just reaches it.
        """
        reach = max(self.extent + self.before, 1)
        return self._replace(size=min(self.size, reach), stride=min(self.stride, reach))

    @property
    def live(self) -> int:
        """How many windows start before the data ends. The rest are empty."""
        return min(self.number, -(-(self.extent + self.before) // self.stride))

    @property
    def overlap(self) -> int:
        """The most windows that cover any one position."""
        return min(self.number, -(-self.size // self.stride))

    @property
    def tile_exactly(self) -> bool:
        """Whether each position is in just one window, and every window is whole."""
        is_filled = self.number * self.size == self.extent
        return is_filled and self.size == self.stride and self.before == 0

    def repeated(self, times: int) -> "Windows":
        """Lay axes whose windows tile them exactly end to end, as one long axis."""
        return self._replace(extent=self.extent * times, number=self.number * times)
