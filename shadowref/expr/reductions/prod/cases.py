"""Cases and error bound for ``prod``."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.rules import Rules, finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.drawing.drawer import Data, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core.dtypes import is_float
from shadowref.expr.reductions.prod.reference import ProdExp, prod

#: Of more factors than this, a product is likely to overflow, or to be 0.
_FEW_FACTORS = 12


def tamed(d: Drawer, src: Data) -> Data:
    """Make all but a few elements of most long operands 1 or -1."""
    if d.is_pinned("src") or src.size <= _FEW_FACTORS or d.chance(0.15):
        return src
    rng, length = d.generator(), max(src.shape)
    signs = rng.choice([1, -1 if is_float(src.dtype) else 1], src.shape)
    is_kept = rng.random(src.shape) < 3 / length
    return d.finished(np.where(is_kept, np.asarray(src), signs.astype(src.dtype)))


@spec(prod, "src")
def draw_prod(d: Drawer) -> Arguments:
    src = tamed(d, d.operand("src", (0,) * d.rank_for("axis")))
    keepdims = d.pin("keepdims", d.chance(0.3), default=False)
    return {"src": src, "axis": d.axis("axis", src.ndim), "keepdims": keepdims}


def multiplied(
    src: Bounded, fold: Callable[[np.ufunc, Array], Array], rules: Rules
) -> Bounded:
    """Bound a product in any order. Each rounding changes it by a share of itself."""
    if not is_float(src.dtype):
        return bounded(fold(np.multiply, src.value)).unspecified_where(
            fold(np.add, src.error) > 0
        )
    arithmetic, times = rules.arithmetic(src.dtype), partial(fold, np.multiply)
    value, size = times(src.value.astype(np.float64)), finite_size(src.value, 1)
    most, least = size + src.error, np.where(size == 0, 1, size) - src.error
    roundings = fold(np.add, (most != 1).astype(np.float64))
    error = times(most) * (1 + np.expm1(2 * arithmetic.unit * roundings)) - times(size)
    is_special = fold(np.add, (~np.isfinite(src.value)).astype(np.float64)) > 0
    # In some order the large factors meet first, or the small ones.
    in_range = times(np.maximum(most, 1)) * 2 <= arithmetic.largest
    in_range &= times(np.clip(least, 0, 1)) >= 2 * arithmetic.smallest
    wide = bounded(value, np.where(is_special, 0, error), either_zero=True)
    return rounded(
        wide.unspecified_where(~in_range | is_special & (not src.is_exact)),
        src.dtype,
        rules,
    )


@bound(ProdExp)
def bound_prod(node: ProdExp, known: Known) -> Bounded:
    def fold(ufunc: np.ufunc, array: Array) -> Array:
        return np.reshape(ufunc.reduce(array, node.axes, array.dtype), node.shape)

    return multiplied(known[node.src], fold, known.rules)
