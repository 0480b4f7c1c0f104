"""Cases and error bound for ``sort``, ``argsort`` and ``top_k``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.orders import sorted_places, sorted_values
from shadowref.casekit.conventions import flipped_flags
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Data, Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core import Exp, ops
from shadowref.core.dtypes import is_float
from shadowref.expr.indexing.sort.reference import SortExp, argsort, sort, top_k
from shadowref.expr.indexing.take_along_axis.reference import take_along_axis

_USUAL_K = 1, 2, 2, 4, 8, 8, 40, 64, 100
#: Experts to route among, and then vocabularies to sample from.
_COMMON = common.table(
    "N k",
    *((8, 2), (64, 8), (256, 8), (1024, 32), (4096, 64)),
    *((50_257, 50), (131_072, 40), (200_000, 8), (200_000, 100)),
)
_LENGTHS = common.table("N", 32, 1024, 4096, 50_257, 200_000)
_ROWS: dict[str, Any] = {"extents": ("N",), "axes": layers.classes_axis}
_TILES = 32, 64, 128, 256, 1024, 4096


def _rows(d: Drawer, least: int = 0) -> tuple[Data, int]:
    """Draw ``src`` and ``axis``. Many rows are full of ties, or in order already."""
    src, axis = layers.scores_and_axis(d, ANY_DTYPE, least).values()
    if d.is_pinned("src") or not src.size or not d.chance(0.6):
        return src, axis
    rows, rng = np.moveaxis(np.asarray(src), axis, -1), d.generator()

    def in_some_rows(other: Array, share: float) -> Array:
        return np.where(rng.random((*rows.shape[:-1], 1)) < share, other, rows)

    few = rng.choice(rows.ravel(), d.choice((2, 5, 50)))
    rows = in_some_rows(rng.choice(few, rows.shape), 0.4)
    rising = np.take_along_axis(rows, np.argsort(rows.astype(np.float64)), -1)
    rows = in_some_rows(rising, 0.2)
    rows = in_some_rows(rising[..., ::-1], 0.2)
    return d.laid_out(np.array(np.moveaxis(rows, -1, axis), src.dtype, order="C")), axis


@spec(sort, "src", conventions=(flipped_flags("descending"),), common=_LENGTHS, **_ROWS)
@spec(
    argsort, "src", conventions=(flipped_flags("descending"),), common=_LENGTHS, **_ROWS
)
def draw_sort(d: Drawer) -> Arguments:
    src, axis = _rows(d)
    descending = d.pin("descending", d.chance(0.4), default=False)
    return {"src": src, "axis": axis, "descending": descending}


@spec(
    top_k,
    "src",
    conventions=(flipped_flags("largest"),),
    least={"k": 1},
    common=_COMMON,
    **_ROWS,
)
def draw_top_k(d: Drawer) -> Arguments:
    src, axis = _rows(d, d.pinned("k") or 0)
    length, fewest = src.shape[axis], min(d.options.min_extent, 1)
    k = d.choice(
        (d.choice(_USUAL_K), d.choice(_USUAL_K), d.integer(fewest, length), length)
    )
    k = d.pin("k", min(k, length))
    d.require(k <= length, f"an axis of {length} has no {k} elements")
    largest = d.pin("largest", not d.chance(0.3), default=True)
    return {"src": src, "k": k, "axis": axis, "largest": largest}


@bound(SortExp)
def bound_sort(node: SortExp, known: Known) -> Bounded:
    src = known[node.src]
    if node._output == "values":
        return sorted_values(src, node.k, descending=node.descending)
    is_open = known.rules.open_ties or node._has_open_ties
    return sorted_places(src, node.k, descending=node.descending, open_ties=is_open)


def _over(node: SortExp, src: Exp) -> Exp:
    return SortExp(
        src, node.k, descending=node.descending, indices=node._output == "indices"
    )


def _later_first(node: SortExp) -> Exp:
    return node.src.shape[-1] - 1 - _over(node, node.src[..., ::-1])


def _nan_at_the_other_end(node: SortExp) -> Exp:
    lowered = ops.where(ops.isnan(node.src), -np.inf, node.src)
    places = SortExp(lowered, node.k, descending=node.descending, indices=True)
    return (
        places if node._output == "indices" else take_along_axis(node.src, places, -1)
    )


@slips_of.register
def _slips(node: SortExp) -> Iterator[Convention]:
    length = node.src.shape[-1]
    if node._output == "indices":
        cause = (
            "it puts the later of equals first. If any order will do, pass ties='any'"
        )
        yield cause, partial(_later_first, node)
    if is_float(node.src.dtype):
        yield "it takes NaN for the smallest", partial(_nan_at_the_other_end, node)
    seen = {length - 1, *(length // tile * tile for tile in _TILES)}
    seen |= {2**n for n in range(length.bit_length())}
    for count in sorted((n for n in seen if node.k <= n < length), reverse=True):
        yield (
            "it drops the candidates at the end of a row",
            partial(_over, node, node.src[..., :count]),
        )
