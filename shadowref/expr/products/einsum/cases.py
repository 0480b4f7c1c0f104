"""Cases and error bound for ``einsum``."""

import math
import string
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.rules import PRECISIONS, Rules, finite_size
from shadowref.casekit.bounds.steps import cast, rounded
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp, dtypes
from shadowref.core.dtypes import is_float
from shadowref.expr.products.einsum.formula import contracted
from shadowref.expr.products.einsum.reference import EinsumExp, einsum

_NAMES = "a", "b", "c"
_SUBSCRIPTS = (
    *("ij,jk->ik", "ij,kj->ik", "ij,j->i", "i,i->", "i,j->ij", "ij,ij->i"),
    *("bij,bjk->bik", "bhqd,bhkd->bhqk", "bhqk,bhkd->bqhd", "bsd,dhk->bhsk"),
    *("ijk,kjl->li", "ij,jk->k", "ij->ji", "ijk->j", "ii->i", "iij,j->i"),
    *("ij,jk,kl->il", "bi,ijk,bj->bk", "i,ij,j->"),
)


def _einsum(subscripts: str, a: Any, b: Any = None, c: Any = None) -> Exp:
    return einsum(subscripts, *(e for e in (a, b, c) if e is not None))


def _terms(subscripts: str) -> list[str]:
    return subscripts.replace(" ", "").partition("->")[0].split(",")


@spec(_einsum, *_NAMES, name="einsum")
def draw_einsum(d: Drawer) -> Arguments:
    given = {name: x for name in _NAMES if (x := d.given(name)) is not None}
    ndim = given["a"].ndim if "a" in given else d.pinned("ndim")
    fitting = [s for s in _SUBSCRIPTS if ndim in (None, len(_terms(s)[0]))]
    subscripts = d.pinned("subscripts") or d.choice(fitting)
    terms = dict(zip(_NAMES, _terms(subscripts.replace("...", "Z")), strict=False))
    extents: dict[str, int] = {}
    for name, operand in given.items():
        d.require(
            operand.ndim == len(terms.get(name, "?" * 99)),
            f"{name} does not fit {subscripts}",
        )
        extents.update(zip(terms[name], operand.shape, strict=True))
    free = [x for x in dict.fromkeys("".join(terms.values())) if x not in extents]
    size = d.options.max_work / 4 / max(math.prod(extents.values()), 1)
    size **= 1 / max((t.count(x) for t in terms.values() for x in t), default=1)
    extents.update(zip(free, d.shape(len(free), busy=(-1, 0), size=size), strict=True))
    dtype = dtype_of(given["a"]) if "a" in given else d.dtype(NUMBERS)
    d.require(dtype.kind != "b", "a sum of bool is refused")
    shapes = {
        name: tuple(map(extents.__getitem__, term)) for name, term in terms.items()
    }
    operands = {name: d.fitted(name, shape, dtype) for name, shape in shapes.items()}
    return {"subscripts": subscripts, **dict.fromkeys(_NAMES), **operands}


def _has_one_order(node: EinsumExp) -> bool:
    """Tell whether it is a single sum, or a single matrix product."""
    inputs, output, _ = node._axes
    long = [
        {label for label, n in zip(labels, e.shape, strict=True) if n > 1}
        for labels, e in zip(inputs, node._operands, strict=True)
    ]
    return len(long) == 1 or (len(long) == 2 and long[0] ^ long[1] <= set(output))


@bound(EinsumExp, scales=lambda node: len(node._operands) > 1)
def bound_einsum(node: EinsumExp, known: Known) -> Bounded:
    operands = [cast(known[e], node.dtype, known.rules) for e in node._operands]
    if _has_one_order(node) or not all(e.size for e in node._operands):
        found = known.of_formula(partial(contracted, node), *operands)
        return replace(found, either_zero=found.value == 0)  # a sum may start from 0
    inputs, output, extents = node._axes
    letters = str.maketrans(
        dict(zip(dict(extents), string.ascii_letters, strict=False))
    )

    def summed(arrays: list[Array]) -> Array:
        subscripts = f"{','.join(inputs)}->{output}".translate(letters)
        return np.asarray(np.einsum(subscripts, *arrays))

    if not is_float(node.dtype):
        is_exact = all(x.is_exact for x in operands)
        return bounded(summed([x.value for x in operands])).unspecified_where(
            not is_exact
        )
    sums = [n for label, n in extents if label not in output]
    return _in_any_order(operands, summed, math.prod(sums), known.rules)


def _in_any_order(
    operands: list[Bounded],
    summed: Callable[[list[Array]], Array],
    terms: int,
    rules: Rules,
) -> Bounded:
    """Any operands may be contracted first, and any such result rounded and stored."""
    dtype = operands[0].dtype
    arithmetic, sizes = (
        rules.arithmetic(dtype),
        [finite_size(x.value) for x in operands],
    )
    most = [size + x.error for size, x in zip(sizes, operands, strict=True)]
    steps = 2 * len(operands)
    share = arithmetic.relative_error(np.asarray(terms + steps))
    if rules.precision is not None:
        share = share + steps * 2.0 ** (1 - PRECISIONS[rules.precision].bits)
    stored = dtype if not rules.strict else dtypes.accumulator(dtype)
    form = dtypes.float_format(stored)
    share = share + steps * form.epsilon
    # No partial result exceeds this, and nothing multiplies an underflow by more.
    peak = summed([np.maximum(size, 1) for size in most])
    error = summed(most) * (1 + share) - summed(sizes)
    error = error + steps * peak * max(arithmetic.underflow, form.smallest_denormal)
    value = summed([x.value.astype(np.float64) for x in operands])
    doubt = ~np.isfinite(value) | ~(2 * peak <= min(arithmetic.largest, form.largest))
    return rounded(bounded(value, error, True).unspecified_where(doubt), dtype, rules)
