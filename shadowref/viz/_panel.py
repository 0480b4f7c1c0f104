"""One tensor as a grid of values, under its name."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from shadowref.core import Exp, Index, Scalar
from shadowref.core.indices import unravel
from shadowref.viz import _svg as svg
from shadowref.viz._crop import Crop, extents
from shadowref.viz._names import number, type_of
from shadowref.viz._svg import Box

#: Planes and panels wrap onto a new line at this width.
PAGE_WIDTH = 700
_CELL, _ELLIPSIS, _HEADING, _RULER, _PLANE_GAP = 28, 16, 22, 15, 14


class Panel:
    """The layout of one tensor. Set ``x`` and ``y`` to place it, and then draw it."""

    def __init__(
        self, node: Exp, name: str, crop: Crop, value: Callable[[Index], Scalar]
    ) -> None:
        self.node, self.name, self.crop = node, name, crop
        self.x = self.y = 0.0
        self.values = {index: number(value(index)) for index in crop}
        self._labels: list[str] = []
        self._boxes: dict[Index, Box] = {}
        self.width: float = svg.width_of(name) + 8
        self.width += svg.width_of(type_of(node), svg.SMALL)
        self.height: float = _HEADING + _CELL
        if node.size:
            self._lay_out()

    def _lay_out(self) -> None:
        crop, rank = self.crop, self.node.ndim
        planes, rows, columns = extents(crop.shape)
        self._cell_width = max(
            _CELL,
            *(svg.width_of(value) + 10 for value in self.values.values()),
            svg.width_of(str(crop.columns[-1]), svg.SMALL) + 8,
        )
        self._rows, height = _track(crop.rows, rows, _CELL)
        self._columns, width = _track(crop.columns, columns, self._cell_width)
        left = svg.width_of(str(crop.rows[-1]), svg.SMALL) + 6 if rank > 1 else 0
        top = _RULER * ((rank > 0) + (rank > 2))
        if rank > 2:
            width = max(width, svg.width_of(self._title(crop.planes[-1]), svg.SMALL))
        x, y = 0, _HEADING
        for plane in _with_gaps(crop.planes, planes):
            if plane is None:
                self._labels.append(svg.dots(x + _ELLIPSIS / 2, y + top + height / 2))
                x += _ELLIPSIS
            else:
                if x > 2 * _ELLIPSIS and x + left + width > PAGE_WIDTH:
                    x, y = 0, y + top + height + _PLANE_GAP
                self._lay_out_plane(plane, x + left, y + top)
                x += left + width
            self.width, self.height = max(self.width, x), y + top + height
            x += _PLANE_GAP

    def _lay_out_plane(self, plane: int, x: float, y: float) -> None:
        rank, width = self.node.ndim, self._cell_width
        if rank > 2:
            self._note(x + 2, y - 1.5 * _RULER, self._title(plane), "start")
        for column, across in self._columns:
            if column is not None and rank > 0:
                self._note(x + across + width / 2, y - _RULER / 2, str(column))
        for row, down in self._rows:
            middle = y + down + (_ELLIPSIS if row is None else _CELL) / 2
            if row is not None and rank > 1:
                self._note(x - 5, middle, str(row), "end")
            for column, across in self._columns:
                if row is not None and column is not None:
                    box = Box(x + across + 1, y + down + 1, width - 2, _CELL - 2)
                    self._boxes[self.crop.index(plane, row, column)] = box
                elif row is not None:
                    self._labels.append(svg.dots(x + across + _ELLIPSIS / 2, middle))
                elif column is not None:
                    centre = x + across + width / 2
                    self._labels.append(svg.dots(centre, middle, upright=True))

    def _title(self, plane: int) -> str:
        return f"[{', '.join(map(str, unravel(plane, self.node.shape[:-2])))}, :, :]"

    def _note(self, x: float, y: float, words: str, anchor: str = "middle") -> None:
        self._labels.append(svg.note(x, y, words, text_anchor=anchor))

    def box(self, index: Index) -> Box:
        """Return where a cell that is shown lies in the picture."""
        box = self._boxes[index]
        return box._replace(x=box.x + self.x, y=box.y + self.y)

    def paper(self, colour: str) -> str:
        """Draw the blank cells."""
        if not self.node.size:
            box = Box(self.x + 1, self.y + _HEADING, 60, _CELL - 2)
            style = svg.tint(colour, 0.0, 0.6)
            return svg.rect(box, rx=4, stroke_dasharray="3 3", **style)
        return self._cells(self.values, **svg.tint(colour, 0.09, 0.36))

    def light(self, indices: Iterable[Index], colour: str) -> str:
        """Highlight those of ``indices`` that are shown."""
        shown = sorted(index for index in indices if index in self.values)
        return self._cells(shown, stroke_width=1.5, **svg.tint(colour, 0.36))

    def _cells(self, indices: Iterable[Index], **style: object) -> str:
        cells = [svg.rect(self.box(index), rx=4) for index in indices]
        return svg.tag("g", *cells, **style) if cells else ""

    def ink(self) -> str:
        """Draw the name, the values and the numbers of the rows and columns."""
        values = [
            svg.text(*self._boxes[index].middle, value)
            for index, value in self.values.items()
        ]
        nothing = svg.note(31, _HEADING + _CELL / 2 - 1, "empty")
        return svg.tag(
            "g",
            svg.text(0, 7, self.name, font_weight="bold"),
            svg.note(svg.width_of(self.name) + 8, 7.5, type_of(self.node)),
            *self._labels,
            svg.tag("g", *values or [nothing], text_anchor="middle"),
            transform=f"translate({self.x:g} {self.y:g})",
        )


def _with_gaps(shown: Sequence[int], extent: int) -> Iterator[int | None]:
    """Give the positions, with ``None`` wherever some are left out."""
    following = 0
    for position in shown:
        if position > following:
            yield None
        yield position
        following = position + 1
    if following < extent:
        yield None


def _track(
    shown: Sequence[int], extent: int, pitch: int
) -> tuple[list[tuple[int | None, int]], int]:
    """Return where each row or column, or ellipsis, begins, and the whole length."""
    starts, length = [], 0
    for position in _with_gaps(shown, extent):
        starts.append((position, length))
        length += _ELLIPSIS if position is None else pitch
    return starts, length
