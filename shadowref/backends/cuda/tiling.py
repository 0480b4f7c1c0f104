"""Choosing the tiles of a product. See tile.cu and tiling.cu."""

from pathlib import Path

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.parts import count_parts
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import DType
from shadowref.core.dtypes import is_float

_SOURCE = Path(__file__).with_name("tiling.cu")
#: The side of the smallest tile, and the terms that a tile takes at a time.
TILE, DEPTH = 64, 16
#: The threads along a tile's side.
_ACROSS = 16
#: Doubling a side is worth this much more of the tile left empty.
_MOST_WASTE = 1.15
#: A large tile adds up its part in one run, so no part of floats is longer than this.
_LONGEST_PART = 2**14
#: If that would take more partial sums than this, small tiles are used.
_MOST_PARTIAL_SUMS = 2**26


def tiling_of(total: DType, stack: int, rows: int, terms: int, columns: int) -> Struct:
    """Cut a stack of products into tiles, and if those are few, their sums too."""
    size, runs = stack * rows * columns, -(-terms // _LONGEST_PART) * is_float(total)
    may_be_large = (
        total.itemsize == 4
        and size * terms >= sizes.min_large_product
        and (runs <= 1 or size * runs <= _MOST_PARTIAL_SUMS)
    )
    high, wide = (_side(n) if may_be_large else TILE for n in (rows, columns))
    down, across = -(-rows // high), -(-columns // wide)
    parts = count_parts(stack * down * across, terms, DEPTH)
    if max(high, wide) > TILE:
        parts = max(parts, runs)
    result = Struct(
        *(_SOURCE, "Tiling", total, high // _ACROSS, wide // _ACROSS),
        tasks=stack * down * across * parts,
        rows=rows,
        columns=columns,
        parts=Divisor(parts),
        tiles_down=Divisor(down),
        tiles_across=Divisor(across),
    )
    result.resident = resident_tiles(total)
    return result


def resident_tiles(total: DType) -> int:
    """Ask for two blocks, so that one multiplies while the other waits, if sums fit."""
    return 2 if total.itemsize == 4 else 0


def _side(extent: int) -> int:
    single, double = (extent + -extent % side for side in (TILE, 2 * TILE))
    return 2 * TILE if double <= _MOST_WASTE * single else TILE
