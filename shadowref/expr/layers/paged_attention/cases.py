"""Cases and error bound for ``paged_attention``.

A case of attention is cut into pages, which are shuffled among some that nobody uses.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.shapes import require_dims
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, AxisNames, Convention, spec
from shadowref.core import Exp
from shadowref.expr.layers.attention.cases import draw_attention, spoilt
from shadowref.expr.layers.attention.cases_slips import option_slips
from shadowref.expr.layers.attention.reference import AttentionExp
from shadowref.expr.layers.paged_attention.formula import attended
from shadowref.expr.layers.paged_attention.reference import (
    PagedAttentionExp,
    paged_attention,
)

_AXES = {
    "q": "BHTD",
    "k_pages": "?GPD",
    "v_pages": "?GPE",
    "table": "B?",
    "lengths": "B",
}
_OPTIONS = "mask", "causal", "scale", "window", "softcap"
_PAGE_SIZES = 1, 2, 3, 4, 8, 16, 16, 16, 32, 64
_COMMON = common.combined(
    common.table("D E H G", (64, 64, 4, 2), (128, 128, 8, 1), (128, 128, 2, 2)),
    common.table("B T S P", (3, 1, 128, 16), (2, 1, 576, 64), (2, 4, 96, 32)),
)


def _axes(arguments: Arguments) -> AxisNames:
    return {
        k: tuple(None if a == "?" else a for a in axes) for k, axes in _AXES.items()
    }


@spec(
    paged_attention,
    *("q", "k_pages", "v_pages", "mask"),
    extents=tuple("BHGTSDEP"),
    axes=_axes,
    settings=("unread",),
    equates_extents=True,
    common=_COMMON,
    least={"window": 1},
)
def draw_paged_attention(d: Drawer) -> Arguments:
    given = {name: x for name in _AXES if (x := d.given(name)) is not None}
    d.require(d.pin("ndim", 4) == 4, "q has 4 axes")
    d.pinned("unread")
    d.require("q" not in given or given["q"].ndim == 4, "q has 4 axes")
    if len(given) == len(_AXES):
        return given | {name: d.pinned(name) for name in _OPTIONS}
    d.require(
        given.keys() <= {"q"}, "pin the pages, the table and the lengths together"
    )
    drawn = draw_attention(d.fixing(ndim=4))
    (batch, _, keys, _), rng = drawn["k"].shape, d.generator()
    sizes = [n for n in _PAGE_SIZES if d.options.min_extent <= n <= max(keys, 4)]
    size = d.scenario.extents.get("P") or d.choice(sizes or [d.options.min_extent])
    require_dims(d, P=size)
    slots, lengths = -(-keys // size), drawn["lengths"]
    lengths = np.full(batch, keys, np.int32) if lengths is None else lengths
    table = rng.permutation(batch * slots + 2)[2:].reshape(batch, slots)
    pages = {f"{x}_pages": _in_pages(d, drawn[x], table, size) for x in "kv"}
    if batch > 1 and d.chance(0.4):  # all start with the same prompt
        table[:, : lengths.min() // size] = table[0, : lengths.min() // size]
    unused = np.setdiff1d(np.arange(batch * slots + 2), table)[0]
    is_read = np.arange(slots) * size < lengths[:, None]
    table = np.where(is_read, table, d.choice((unused, -1))).astype(np.int32)
    options = {name: drawn[name] for name in _OPTIONS}
    if options["mask"] is not None and not d.is_pinned("mask"):
        mask = options["mask"]
        options["mask"] = np.resize(mask.T, (slots * size, *mask.T.shape[1:])).T.copy()
    return {"q": drawn["q"], **pages, "table": table, "lengths": lengths, **options}


def _in_pages(d: Drawer, rows: Array, table: Array, size: int) -> Array:
    batch, heads, keys, width = rows.shape
    pages = np.zeros((table.size + 2, heads, size, width), rows.dtype)
    is_unused = np.ones((len(pages), 1, size, 1), bool)
    entry, key = np.indices((batch, keys))
    place = table[entry, key // size], slice(None), key % size
    pages[place], is_unused[place] = rows.swapaxes(1, 2), False
    return spoilt(d, pages, is_unused)


@bound(PagedAttentionExp, scales=lambda node: True)
def bound_paged_attention(node: PagedAttentionExp, known: Known) -> Bounded:
    return known.of_formula(
        partial(attended, node), *(known[e] for e in node._operands)
    )


@slips_of.register
def _slips(node: PagedAttentionExp) -> Iterator[Convention]:
    def with_table(table: Exp) -> Exp:
        return node._over(*node._operands[:3], table, *node._operands[4:])

    def consecutive() -> Exp:
        steps = np.arange(node.table.shape[1])
        return with_table((node.table[:, :1] + steps) % len(node.k_pages))

    yield "it takes an entry's pages to follow one another in memory", consecutive
    plain = attended(node, *node._operands)
    assert isinstance(plain, AttentionExp)
    yield from option_slips(plain)
