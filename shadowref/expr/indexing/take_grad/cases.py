"""Cases and error bound for ``take_grad``."""

from collections.abc import Iterator

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.conventions import overwriting
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer
from shadowref.casekit.drawing.indices import fewest_choices, indices
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.expr.indexing.take_grad.reference import TakeGradExp, take_grad


@spec(take_grad, "src")
def draw_take_grad(d: Drawer) -> Arguments:
    src, index = d.given("src"), d.given("index")
    if src is None and index is not None:
        src = d.fitted("src", index.shape + d.extents(1, index.size), d.dtype(NUMBERS))
    elif src is None:
        rank = d.pin("ndim", d.choice((2, 2, 2, 1, 3)) if d.options.shorthand else 2)
        src = d.fitted("src", d.shape(rank, busy=(0, 0, -1)), d.dtype(NUMBERS))
    d.require(src.ndim > 0 and src.dtype.kind != "b", "src needs rows of numbers")
    # The reference scans the whole index for each element.
    most = min(d.options.max_work // max(src.size, 1), d.options.max_extent)
    drawn = d.choice((d.integer(1, min(most, 6)), d.integer(1, most)))
    rows = d.pin("input_dim", max(drawn, fewest_choices(d, "index")))
    shape = src.shape[:1] if index is None else index.shape
    return {"index": indices(d, "index", shape, rows), "src": src, "input_dim": rows}


@bound(TakeGradExp, scatters=True)
def bound_take_grad(node: TakeGradExp, known: Known) -> Bounded:
    rows = positions(known[node.index], node.input_dim)

    def add_up(terms: Array) -> Array:
        out = np.zeros(node.shape, terms.dtype)
        np.add.at(out, rows, terms)
        return out

    return summed(known[node.src], add_up, known.rules)


@gradient_slips.register
def _gradient_slips(node: TakeGradExp) -> Iterator[Convention]:
    if node.src.size:
        rows, width = positions(expected(node.index), len(node)), node.size // len(node)
        targets = rows[..., None] * width + np.arange(width)
        yield from overwriting(node.src, targets, node.shape)
