"""Cutting a product into tasks: blocks that fit the caches, and enough for each thread.

No sum's order depends on this, so results are the same for any number of threads.
"""

from typing import NamedTuple

from shadowref.backends.cpu import sizes

#: Cores differ in speed, so the last one ends about this share of a task late.
_LATENESS = 0.25


class Side(NamedTuple):
    """The rows of a result, or its columns."""

    extent: int
    #: The most that one task may take.
    most: int
    #: A task takes a multiple of this, unless it is the last.
    unit: int
    #: The additions that each further cut adds, for each position on the other side.
    cut_cost: float

    def share(self, parts: int) -> int:
        """Return what each of so many parts takes."""
        return min(_ceil_div(self.extent, parts * self.unit) * self.unit, self.extent)

    def fewest_parts(self) -> int:
        """Count the parts that ``most`` calls for."""
        return _ceil_div(self.extent, max(self.most // self.unit, 1) * self.unit)


def even_share(extent: int, most: int) -> int:
    """Return the size of the fewest equal parts: 1100 is 550 twice, not 1024 and 76."""
    return _ceil_div(extent, _ceil_div(extent, max(most, 1)))


def task_shape(
    rows: Side, columns: Side, stack: int, cost: float, threads: int
) -> tuple[int, int]:
    """Return the rows and the columns of a task. ``cost`` is that of one element."""
    down, across = rows.fewest_parts(), columns.fewest_parts()
    best, least = (rows.share(down), columns.share(across)), float("inf")
    for _ in range(4 * threads + 4 if threads > 1 else 1):
        height, width = rows.share(down), columns.share(across)
        work = cost * height * width
        tasks = (
            stack * _ceil_div(rows.extent, height) * _ceil_div(columns.extent, width)
        )
        repeated = rows.cut_cost * width + columns.cut_cost * height
        time = _ceil_div(tasks, threads) * (work + repeated) + _LATENESS * work
        if time < least:
            best, least = (height, width), time
        if work <= sizes.tile_work():
            break
        is_cheaper = columns.cut_cost * height <= rows.cut_cost * width
        if width > columns.unit and (is_cheaper or height <= rows.unit):
            across += 1
        else:
            down += 1
    return best


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
