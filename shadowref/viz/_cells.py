"""Tracing the output cells that a picture shows, within a fixed amount of work."""

from dataclasses import dataclass

from shadowref.backends.reference.tracing import Trace
from shadowref.core import Exp, Index, Scalar, Shape, Tensor
from shadowref.viz._crop import Crop, around_element, folded

# Work is counted in reads and not in seconds, so a picture is the same everywhere.
#: For the element that was asked for, and for all of its neighbours together.
_ELEMENT_READS, _NEIGHBOUR_READS = 150_000, 60_000


@dataclass(frozen=True)
class Cell:
    """One output element."""

    index: Index
    #: ``None`` if it was not computed, and then ``trouble`` says why.
    value: Scalar
    reads: dict[Tensor, list[Index]]
    #: How many elements it depends on, those of inner nodes included.
    work: int
    trouble: str = ""


def trace_cells(
    trace: Trace, root: Exp, index: Index | None
) -> tuple[Crop, list[Cell]]:
    """Return the output's crop and its cells: the chosen one, then the nearest."""
    if not root.size:
        return Crop(root.shape, (), (), ()), []
    start = _off_centre(root.shape) if index is None else index
    cells = [_cell(trace, root, start, _ELEMENT_READS)]
    crop = around_element(root.shape, start, _NEIGHBOUR_READS // cells[0].work)
    others = [at for at in crop if at != start]
    others.sort(key=lambda at: _distance(at, start, root.shape))
    limit = trace.spent + 2 * _NEIGHBOUR_READS  # they may cost more than the first did
    for at in others:
        try:
            cells.append(_cell(trace, root, at, limit - trace.spent))
        except IndexError:  # which is no reason to refuse the element that was wanted
            cells.append(Cell(at, None, {}, 0, "raises IndexError"))
    if index is None:
        cells.insert(0, cells.pop(cells.index(max(cells, key=_interest))))
    return crop, cells


def _cell(trace: Trace, root: Exp, index: Index, allowance: int) -> Cell:
    value = trace.follow(root, index, allowance)
    reads, work = trace.behind(root, index)
    if value is None:
        return Cell(index, None, reads, allowance, "is too costly to trace in full")
    return Cell(index, value, reads, work)


def _off_centre(shape: Shape) -> Index:
    """Avoid the edges, and the diagonal, where a transpose would seem to do nothing."""
    if len(shape) < 2:
        return tuple(extent // 2 for extent in shape)
    row, column = (shape[-2] - 1) // 2, shape[-1] // 2
    if row == column:
        column = min(column + 1, shape[-1] - 1)
    return (*[0] * len(shape[:-2]), row, column)


def _distance(one: Index, other: Index, shape: Shape) -> tuple[int, int]:
    pairs = zip(folded(one, shape), folded(other, shape), strict=True)
    planes, rows, columns = (abs(a - b) for a, b in pairs)
    return planes, rows**2 + columns**2


def _interest(cell: Cell) -> tuple[int, ...]:
    """Rank cells: padding, a zero, and an element that stays put tell little."""
    reads = [index for indices in cell.reads.values() for index in indices]
    moves = any(index != cell.index for index in reads)
    return not cell.trouble, len(reads), moves, bool(cell.value)
