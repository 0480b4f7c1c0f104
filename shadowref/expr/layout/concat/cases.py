"""Cases and error bound for ``concat``."""

from shadowref.casekit.bounds.bounded import Bounded, joined
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast
from shadowref.casekit.drawing.drawer import Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.concat.reference import ConcatExp, concat


@spec(concat, "lhs", "rhs")
def draw_concat(d: Drawer) -> Arguments:
    swap = d.given("lhs") is None and d.given("rhs") is not None
    first, second = ("rhs", "lhs") if swap else ("lhs", "rhs")
    one = d.operand(first, (0,) * d.rank_for("axis"))
    axis, other = d.axis("axis", one.ndim), d.given(second)
    if other is None:
        shape = list(one.shape)
        (shape[axis],) = d.extents(1, one.size // max(shape[axis], 1))
        other = d.array(tuple(shape), d.dtype() if d.chance(0.2) else dtype_of(one))
    lhs, rhs = (other, one) if swap else (one, other)
    return {"lhs": lhs, "rhs": rhs, "axis": axis}


@bound(ConcatExp)
def bound_concat(node: ConcatExp, known: Known) -> Bounded:
    parts = [cast(known[part], node.dtype) for part in (node.src1, node.src2)]
    return joined(parts, node.axis)
