"""Cases and error bound for the matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, is_narrow, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.products import product
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.bounds.steps import cast, scaled_by
from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import NUMBERS, Data, Drawer, dtype_of
from shadowref.casekit.drawing.shapes import room_beside
from shadowref.casekit.nodes import Values, terms_of
from shadowref.casekit.specs import Arguments, AxisNames, spec
from shadowref.core import DType, Exp, Index, Number, Operand, Shape
from shadowref.core.call import as_exp
from shadowref.core.dtypes import is_float, promoted
from shadowref.expr.products.dot.matmul import matmul
from shadowref.expr.products.dot.reference import DotExp, batch_dot, dot, outer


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


#: A factor's axes by its rank. B counts the matrices of a stack, and K is summed over.
_LEFT, _RIGHT = ("K", "MK", "BMK"), ("K", "KN", "BKN")


def factor_axes(arguments: Arguments) -> AxisNames:
    """Name the axes of both factors."""
    sides = ("lhs", "transpose_left", _LEFT), ("rhs", "transpose_right", _RIGHT)
    return {
        name: tuple(_stored(by_rank[arguments[name].ndim - 1], arguments.get(flag)))
        for name, flag, by_rank in sides
    }


def _stored(axes: str, transposed: bool | None) -> str:
    return axes[:-2] + axes[-2:][::-1] if transposed else axes


#: A matrix times a vector, a few tokens times weights, and whole tiles.
_COMMON = common.table(
    "M K N",
    *((1, 256, 128), (128, 256, 1), (4, 128, 256), (8, 256, 64), (16, 64, 256)),
    *((32, 32, 32), (64, 64, 64), (128, 128, 128), (256, 32, 128)),
)


@spec(
    _dot,
    "lhs",
    "rhs",
    name="dot",
    extents=tuple("MKN"),
    axes=factor_axes,
    common=_COMMON,
)
def draw_dot(d: Drawer) -> Arguments:
    return product_arguments(d, (2, 2, 2, 1))


@spec(DotExp, "lhs", "rhs", extents=tuple("BMKN"), axes=factor_axes, common=_COMMON)
def draw_general_product(d: Drawer) -> Arguments:
    """The class reads a transposed factor itself, and takes stacks of matrices."""
    lhs, rhs = d.given("lhs"), d.given("rhs")
    ranks = [factor.ndim for factor in (lhs, rhs) if factor is not None]
    rank = d.pin("ndim", 3 if "B" in d.options.dims else d.choice((2, 3)))
    return product_arguments(d, (3,) if max(ranks, default=rank) == 3 else (2, 2, 2, 1))


@spec(batch_dot, "lhs", "rhs", extents=tuple("BMKN"), axes=factor_axes, common=_COMMON)
def draw_batch_dot(d: Drawer) -> Arguments:
    drawn = product_arguments(d.fixing(scale=1), (3,))
    return {name: value for name, value in drawn.items() if name != "scale"}


@spec(
    outer,
    "lhs",
    "rhs",
    extents=("M", "N"),
    axes=lambda _: {"lhs": ("M",), "rhs": ("N",)},
)
def draw_outer(d: Drawer) -> Arguments:
    d.require(d.pin("ndim", 1) == 1, "each factor has one axis")
    lhs, rhs = _factors(d, "M", "N")
    return {"lhs": lhs, "rhs": rhs}


@spec(matmul, "lhs", "rhs", extents=tuple("MKN"), common=_COMMON)
def draw_matmul(d: Drawer) -> Arguments:
    """A factor has the last axes of one stack, and may have 1 in place of any."""
    given = {name: d.given(name) for name in ("lhs", "rhs")}
    extents: dict[str, int] = {}
    stack = tuple(d.choice((2, 3, 1)) for _ in range(max(d.rank(1, 4) - 2, 0)))
    for factor, axes in zip(given.values(), (_LEFT, _RIGHT), strict=True):
        if factor is not None:
            d.require(factor.ndim > 0, "a factor needs an axis")
            names = axes[min(factor.ndim, 2) - 1]
            extents.update(zip(names, factor.shape[-2:], strict=True))
            stack = factor.shape[:-2]
    stack = tuple(min(n, d.options.max_extent) if not extents else n for n in stack)
    _size_free_axes(d, "MKN", extents, math.prod(stack))
    ndim = d.pinned("ndim")
    shapes = []
    for axes in _LEFT, _RIGHT:
        rank = ndim or d.choice((len(stack) + 2,) * 3 + (2, 1))
        own = [1 if d.chance(0.2) else n for n in stack][: max(rank - 2, 0)]
        shapes.append((*own, *(extents[name] for name in axes[min(rank, 2) - 1])))
    lhs = given["lhs"]
    lhs = d.array(shapes[0], d.dtype(NUMBERS)) if lhs is None else lhs
    rhs = given["rhs"]
    return {
        "lhs": lhs,
        "rhs": d.array(shapes[1], _partner(d, lhs)) if rhs is None else rhs,
    }


def _size_free_axes(d: Drawer, axes: str, extents: dict[str, int], beside: int) -> None:
    """Add to ``extents`` the ``axes`` that no pin has: from ``dims``, or else drawn."""
    size = d.options.max_work / 2 / max(beside * math.prod(extents.values()), 1)
    named = {k: d.scenario.extents[k] for k in axes if k in d.scenario.extents}
    size = room_beside(size, [n for k, n in named.items() if k not in extents])
    extents |= named
    free = [axis for axis in "BMNK" if axis in axes and axis not in extents]
    extents.update(zip(free, d.shape(len(free), busy=(-1, -1), size=size), strict=True))


def product_arguments(d: Drawer, ranks: Shape) -> Arguments:
    """Draw a product whose factors each have one of ``ranks``."""
    left, flip_left = _axes(d, "lhs", "transpose_left", ranks, _LEFT)
    right, flip_right = _axes(d, "rhs", "transpose_right", ranks, _RIGHT)
    lhs, rhs = _factors(d, left, right)
    return {
        "lhs": lhs,
        "rhs": rhs,
        "transpose_left": flip_left,
        "transpose_right": flip_right,
        "scale": d.scale(promoted(lhs.dtype, rhs.dtype)),
    }


def _factors(d: Drawer, left: str, right: str) -> tuple[Data, Data]:
    """Size the axes that neither a pin nor ``dims`` has, and draw both factors."""
    extents: dict[str, int] = {}
    for name, axes in (("lhs", left), ("rhs", right)):
        if (factor := d.given(name)) is not None:
            d.require(
                factor.ndim == len(axes), f"{name} cannot have {factor.ndim} axes"
            )
            extents.update(zip(axes, factor.shape, strict=True))
    _size_free_axes(d, left + right, extents, 1)
    lhs = d.fitted("lhs", tuple(extents[axis] for axis in left), d.dtype(NUMBERS))
    return lhs, d.fitted(
        "rhs", tuple(extents[axis] for axis in right), _partner(d, lhs)
    )


def _axes(
    d: Drawer, name: str, flag: str, ranks: Shape, by_rank: Sequence[str]
) -> tuple[str, bool]:
    """Draw a factor's axes in the order stored, and whether it is transposed."""
    factor = d.given(name)
    is_matrix = d.pinned(flag) or set(by_rank[1]) & d.scenario.extents.keys() - {"K"}
    rank = max(ranks) if is_matrix else d.pin("ndim", d.choice(ranks))
    rank = rank if factor is None else factor.ndim
    d.require(rank in ranks, f"{name} cannot have {rank} axes")
    flipped = d.pin(flag, rank > 1 and d.chance(0.35))
    return _stored(by_rank[rank - 1], flipped), flipped


def _partner(d: Drawer, lhs: Data) -> DType:
    if lhs.dtype.kind == "b":
        return d.dtype(NUMBERS)
    return d.dtype() if d.chance(0.2) else dtype_of(lhs)


def is_scaled(node: DotExp) -> bool:
    return node.scale != 1


@bound(DotExp, scales=is_scaled)
def bound_dot(node: DotExp, known: Known) -> Bounded:
    a = _factor(known[node.lhs], node.transpose_left, node.dtype, known.rules)
    b = _factor(known[node.rhs], node.transpose_right, node.dtype, known.rules)
    rules = known.rules
    for scaled, other in (a, node.rhs), (b, node.lhs):
        # Beside a 16-bit factor, a kernel may decode into 16 bits for tensor cores.
        if scaled.scaled and is_narrow(other.dtype) and not rules.strict:
            rules = replace(rules, precision=rules.precision or other.dtype.name)
    return scaled_by(node.scale, node.dtype, rules, partial(product, a, b, rules))


def _factor(operand: Bounded, transposed: bool, dtype: DType, rules: Rules) -> Bounded:
    factor = cast(operand, dtype, rules)
    return moved(factor, lambda array: array.mT) if transposed else factor


@terms_of.register
def _terms(node: DotExp, values: Values, index: Index) -> tuple[Array, Number]:
    a = values[node.lhs].mT if node.transpose_left else values[node.lhs]
    b = values[node.rhs].mT if node.transpose_right else values[node.rhs]
    row = a[index[: a.ndim - 1]]
    column = b if b.ndim == 1 else b[index[: b.ndim - 2]][:, index[-1]]
    wide = np.float64 if is_float(node.dtype) else node.dtype
    return row.astype(wide) * column.astype(wide), node.scale
