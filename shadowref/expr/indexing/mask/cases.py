"""Cases and error bound for ``mask``."""

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast
from shadowref.casekit.drawing.drawer import Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import ops
from shadowref.core.dtypes import is_float, promoted
from shadowref.expr.indexing.mask.reference import MaskExp, mask


@spec(mask, "src", "index")
def draw_mask(d: Drawer) -> Arguments:
    index = d.given("index")
    if index is not None and d.given("src") is None:
        src = d.fitted("src", index.shape + d.extents(1, index.size))
    else:
        src = d.operand("src", (0, 0), max_rank=None if d.options.shorthand else 2)
    if index is None:
        index = d.array(src.shape[:1], d.dtype() if d.chance(0.2) else dtype_of(src))
    return {"index": index, "src": src}


@bound(MaskExp)
def bound_mask(node: MaskExp, known: Known) -> Bounded:
    index = node.index.dtype
    working = promoted(node.dtype, index) if is_float(index) else node.dtype
    factors = known[node.index][(..., *[None] * (node.ndim - node.index.ndim))]
    operands = cast(known[node.src], working), cast(factors, working)
    return cast(known.of_formula(ops.mul, *operands), node.dtype, known.rules)
