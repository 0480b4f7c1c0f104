"""Cases and error bound for the matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from shadowref.core import DType, Exp, Number, Operand, Shape
from shadowref.core.call import as_exp
from shadowref.expr.dot.reference import DotExp, batch_dot, dot, outer
from shadowref.testing._bounded import Array, Bounded, bounded, moved, rounded
from shadowref.testing._drawer import NUMBERS, Data, Drawer, dtype_of
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._reductions import sum_with_error
from shadowref.testing._rules import finite_size
from shadowref.testing._specs import Arguments, spec
from shadowref.testing._steps import cast


def _dot(
    lhs: Operand,
    rhs: Operand,
    transpose_left: bool = False,
    transpose_right: bool = False,
    scale: Number = 1,
) -> Exp:
    left = as_exp(lhs).T if transpose_left else lhs
    right = as_exp(rhs).T if transpose_right else rhs
    return dot(left, right) * scale


@spec(_dot, "lhs", "rhs", name="dot")
def draw_dot(d: Drawer) -> Arguments:
    return product_arguments(d, (2, 2, 2, 1))


@spec(DotExp, "lhs", "rhs")
def draw_general_product(d: Drawer) -> Arguments:
    """The class reads a transposed factor itself, and takes stacks of matrices."""
    lhs, rhs = d.given("lhs"), d.given("rhs")
    ranks = [factor.ndim for factor in (lhs, rhs) if factor is not None]
    stacked = max(ranks, default=d.pin("ndim", d.choice((2, 3)))) == 3
    return product_arguments(d, (3,) if stacked else (2, 2, 2, 1))


@spec(batch_dot, "lhs", "rhs")
def draw_batch_dot(d: Drawer) -> Arguments:
    drawn = product_arguments(d.fixing(scale=1), (3,))
    return {name: value for name, value in drawn.items() if name != "scale"}


@spec(outer, "lhs", "rhs")
def draw_outer(d: Drawer) -> Arguments:
    lhs = d.operand("lhs", (0,), NUMBERS, max_rank=1)
    rhs = d.given("rhs")
    if rhs is None:
        rhs = d.array(d.extents(1, lhs.size), _partner(d, lhs))
    return {"lhs": lhs, "rhs": rhs}


def product_arguments(d: Drawer, ranks: Shape) -> Arguments:
    """Name the axes s (stack), i (rows), k (summed), j (columns), and size them."""
    left, flip_left = _axes(d, "lhs", "transpose_left", ranks, ("k", "ik", "sik"))
    right, flip_right = _axes(d, "rhs", "transpose_right", ranks, ("k", "kj", "skj"))
    extents: dict[str, int] = {}
    for name, axes in (("lhs", left), ("rhs", right)):
        if (factor := d.given(name)) is not None:
            extents.update(zip(axes, factor.shape, strict=True))
    free = sorted(set(left + right) - set(extents))
    size = d.options.max_work / 2 / max(math.prod(extents.values()), 1)
    extents.update(zip(free, d.shape(len(free), size=size), strict=True))
    lhs = d.fitted("lhs", tuple(extents[axis] for axis in left), d.dtype(NUMBERS))
    rhs = d.fitted("rhs", tuple(extents[axis] for axis in right), _partner(d, lhs))
    return {
        "lhs": lhs,
        "rhs": rhs,
        "transpose_left": flip_left,
        "transpose_right": flip_right,
        "scale": d.scale(np.result_type(lhs.dtype, rhs.dtype)),
    }


def _axes(
    d: Drawer, name: str, flag: str, ranks: Shape, by_rank: Sequence[str]
) -> tuple[str, bool]:
    """Draw a factor's axes in the order stored, and whether it is transposed."""
    factor = d.given(name)
    rank = max(ranks) if d.pinned(flag) else d.pin("ndim", d.choice(ranks))
    rank = rank if factor is None else factor.ndim
    d.require(rank in ranks, f"{name} cannot have {rank} axes")
    axes, flipped = by_rank[rank - 1], d.pin(flag, rank > 1 and d.chance(0.35))
    return axes[:-2] + axes[-2:][::-1] if flipped else axes, flipped


def _partner(d: Drawer, lhs: Data) -> DType:
    if lhs.dtype.kind == "b":
        return d.dtype(NUMBERS)
    return d.dtype() if d.chance(0.2) else dtype_of(lhs)


@bound(DotExp)
def bound_dot(node: DotExp, known: Known) -> Bounded:
    a = _factor(known[node.lhs], node.transpose_left, node.dtype)
    b = _factor(known[node.rhs], node.transpose_right, node.dtype)
    scale = node.dtype.type(node.scale)
    if node.dtype.kind != "f":
        value = np.multiply(a.value @ b.value, scale)
        return bounded(value, _carried(a, b))
    value = np.asarray(a.value.astype(np.float64) @ b.value.astype(np.float64))
    carried = _carried(a, b)
    # Times infinity, the least doubt about a factor's sign decides the result.
    doubt = ~np.isfinite(value) & (carried > 0)
    wide = sum_with_error(
        bounded(value, carried).unspecified_where(doubt),
        finite_size(a.value) @ finite_size(b.value),
        a.value.shape[-1],
        known.rules.arithmetic(node.dtype),
        scale.item(),
        rounded_terms=True,
    )
    return rounded(wide, node.dtype)


def _factor(operand: Bounded, transposed: bool, dtype: DType) -> Bounded:
    factor = cast(operand, dtype)
    return moved(factor, lambda array: array.mT) if transposed else factor


def _carried(a: Bounded, b: Bounded) -> Array:
    """Return how far the factors' own errors can move each sum of products."""
    if a.is_exact and b.is_exact:
        return np.zeros(())
    size_a, size_b = finite_size(a.value, 1.0), finite_size(b.value, 1.0)
    # BLAS may skip a zero factor, and so lose 0 * inf. Count unknowns separately.
    error_a, error_b = finite_size(a.error), finite_size(b.error)
    unknown = (
        a.unspecified @ np.ones(size_b.shape) + np.ones(size_a.shape) @ b.unspecified
    )
    return np.where(unknown, np.inf, size_a @ error_b + error_a @ (size_b + error_b))
