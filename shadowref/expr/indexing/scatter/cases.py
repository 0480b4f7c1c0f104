"""Cases and error bound for ``scatter`` and ``scatter_add``."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import (
    Array,
    Bounded,
    bounded,
    joined,
    moved,
    selected,
)
from shadowref.casekit.bounds.choices import MOST_RIVALS
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.bounds.steps import either_of
from shadowref.casekit.conventions import OVERWRITES
from shadowref.casekit.drawing.drawer import (
    ANY_DTYPE,
    INTEGERS,
    NUMBERS,
    Drawer,
    dtype_of,
)
from shadowref.casekit.drawing.indices import fewest_choices, indices
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core import DType, Exp, ops
from shadowref.core.building import full
from shadowref.core.indices import with_item
from shadowref.expr.indexing.scatter.reference import ScatterExp, scatter, scatter_add


def _draw(d: Drawer, dtypes: tuple[DType, ...]) -> Arguments:
    """With ``shorthand``, the index may be shorter than the other two."""
    shaped = [x for name in ("index", "updates") if (x := d.given(name)) is not None]
    rank = shaped[0].ndim if shaped else d.rank_for("axis")
    if d.given("src") is not None:
        src = d.operand("src", (0,) * rank, dtypes)
        axis = d.axis("axis", src.ndim)
        others = math.prod(with_item(src.shape, axis % src.ndim, 1))
        shape = with_item(src.shape, axis % src.ndim, d.extents(1, others)[0])
    else:  # there are often more updates than places for them
        shape = shaped[0].shape if shaped else d.shape(d.rank(rank), busy=(0, -1))
        axis = d.axis("axis", len(shape))
        most = d.options.max_size // max(
            math.prod(with_item(shape, axis % len(shape), 1)), 1
        )
        extent = d.choice(
            (d.integer(1, 6), d.length(1, min(most, d.options.max_extent)))
        )
        extent = max(extent, fewest_choices(d, "index"))
        src = d.array(with_item(shape, axis % len(shape), extent), d.dtype(dtypes))
    d.require(src.shape[axis] > 0, "there is nowhere to write")
    updates = d.fitted("updates", shaped[-1].shape if shaped else shape, dtype_of(src))
    shape = shaped[0].shape if shaped else shape
    if d.options.shorthand and not shaped and d.chance(0.2):
        shape = tuple(d.integer(min(n, 1), n) for n in shape)
    index = indices(
        d,
        "index",
        shape,
        src.shape[axis],
        d.choice((np.dtype(np.int64),) * 8 + INTEGERS),
    )
    return {"src": src, "index": index, "updates": updates, "axis": axis}


draw_scatter = spec(scatter, "src", "updates")(partial(_draw, dtypes=ANY_DTYPE))
draw_scatter_add = spec(scatter_add, "src", "updates")(partial(_draw, dtypes=NUMBERS))


@bound(ScatterExp, judges_its_index=True)
def bound_scatter(node: ScatterExp, known: Known) -> Bounded:
    src, index, axis = known[node.src], known[node.index], node.axis
    places = np.broadcast_to(positions(index, node.shape[axis]), node.updates.shape)
    targets = np.take_along_axis(np.arange(node.size).reshape(node.shape), places, axis)
    # The elements of src count as the first updates.
    terms = joined([moved(x, np.ravel) for x in (src, known[node.updates])], 0)
    targets = np.concatenate([np.arange(node.size), targets.ravel()])

    def folded(ufunc: np.ufunc, array: Array) -> Array:
        out = np.array(array[: node.size])
        ufunc.at(out, targets[node.size :], array[node.size :])
        return out.reshape(node.shape)

    last = folded(np.maximum, np.arange(targets.size))
    if node.adds:
        sums = summed(
            terms,
            partial(folded, np.add),
            known.rules,
            least=partial(folded, np.minimum),
        )
        kept = replace(src, either_zero=src.value == 0)  # since 0.0 may be added to it
        result = selected(last < node.size, kept, sums)
    else:
        result = terms[last]
    return result if index.is_exact else _at_any_place(node, known, result)


def _at_any_place(node: ScatterExp, known: Known, result: Bounded) -> Bounded:
    """An element that rounding may send an update to may hold any of its row's."""
    index, axis = known[node.index], node.axis
    if not index.choices:
        return result.unspecified_where(index.unbounded.any(axis, keepdims=True))
    shape, extent = node.updates.shape, node.shape[axis]
    is_open = np.zeros(with_item(node.shape, axis, extent + 1), bool)
    for choice in index.choices:  # those that are certain go one past the end
        places = np.where(index.unbounded, positions(bounded(choice), extent), extent)
        np.put_along_axis(is_open, np.broadcast_to(places, shape), True, axis)
    is_open = np.delete(is_open, extent, axis)
    if node.adds or shape[axis] > MOST_RIVALS:
        return result.unspecified_where(is_open)
    updates = known[node.updates]
    others = [
        updates[(*[slice(None)] * axis, slice(n, n + 1))] for n in range(shape[axis])
    ]
    others = [moved(x, partial(np.broadcast_to, shape=node.shape)) for x in others]
    return selected(is_open, either_of(result, [known[node.src], *others]), result)


def _first_wins(node: ScatterExp, src: Exp) -> Exp:
    backwards = (*[slice(None)] * node.axis, slice(None, None, -1))
    return ScatterExp(src, node.index[backwards], node.updates[backwards], node.axis)


def _last_wins(node: ScatterExp, src: Exp) -> Exp:
    return ScatterExp(src, node.index, node.updates, node.axis)


@slips_of.register
def _slips(node: ScatterExp) -> Iterator[Convention]:
    if not node.adds:
        yield (
            "the first of repeated indices wins, and not the last",
            partial(_first_wins, node, node.src),
        )
        return
    zeros = full(node.shape, 0, node.dtype)
    for written in _last_wins, _first_wins:
        yield OVERWRITES, partial(ops.plus, node.src, written(node, zeros))
        yield OVERWRITES, partial(written, node, node.src)
    yield (
        "it starts from zeros, and not from src",
        partial(node._over, zeros, *node._operands[1:]),
    )
