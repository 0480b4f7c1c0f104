"""Cases and error bound for ``rope``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing import common
from shadowref.casekit.drawing.drawer import FLOATS, Drawer, dtype_of
from shadowref.casekit.drawing.shapes import require_dims, rows_of
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, last_axis_named, spec
from shadowref.core import Exp, Shape
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import promoted
from shadowref.expr.layers.rope.reference import RopeExp, rope
from shadowref.expr.layout.concatenate.reference import concatenate, stack


@spec(
    rope,
    *("src", "cos", "sin"),
    extents=("D",),
    axes=last_axis_named("src", "D"),
    common=common.table("D", 32, 64, 80, 128, 256),
)
def draw_rope(d: Drawer) -> Arguments:
    if d.given("src") is None:
        src = d.array(rows_of(d, d.rank(1), "D", 2), d.dtype(FLOATS))
    else:
        src = d.operand("src", (0,), FLOATS)  # type: ignore[assignment]
    require_dims(d, D=src.shape[-1])
    given = [x for name in ("cos", "sin") if (x := d.given(name)) is not None]
    shape = given[0].shape if given else _shape_of_angles(d, src.shape)
    angles = d.generator().uniform(-np.pi, np.pi, shape)
    is_wider = d.options.shorthand and d.chance(0.3)
    dtype = np.dtype(np.float32) if is_wider else dtype_of(src)
    tables = {
        name: d.fitted(name, shape)
        if d.is_pinned(name)
        else d.laid_out(f(angles).astype(dtype))
        for name, f in (("cos", np.cos), ("sin", np.sin))
    }
    interleaved = d.pin("interleaved", d.chance(0.5), default=False)
    return {"src": src, **tables, "interleaved": interleaved}


def _shape_of_angles(d: Drawer, shape: Shape) -> Shape:
    """The tokens, on axis -2, have their own angles. Other axes may share them."""
    *rows, features = shape
    most = features // 2
    pairs = d.choice((most, most, d.integer(min(most, 1), most)))
    own = [1 if d.chance(0.5) else extent for extent in rows[:-1]] + rows[-1:]
    return (*own[d.integer(0, len(own)) if d.options.shorthand else 0 :], pairs)


def _turned(node: RopeExp, is_strict: bool, *operands: Exp) -> Exp:
    """Others may round each product to 16 bits, as Hugging Face's models do."""
    dtype = (
        node._working_dtype() if is_strict else promoted(*(e.dtype for e in operands))
    )
    src, cos, sin = (in_dtype(e, dtype) for e in operands)
    (x, y), turned = node._halves(src), 2 * cos.shape[-1]
    halves = [in_dtype(e, node.dtype) for e in (x * cos - y * sin, y * cos + x * sin)]
    both = stack(halves, -1 if node.interleaved else -2).reshape(
        *node.shape[:-1], turned
    )
    return concatenate([both, operands[0][..., turned:]], -1)


@bound(RopeExp, scales=lambda node: True)
def bound_rope(node: RopeExp, known: Known) -> Bounded:
    operands = [known[e] for e in node._operands]
    return known.of_formula(partial(_turned, node, known.rules.strict), *operands)


@slips_of.register
def _slips(node: RopeExp) -> Iterator[Convention]:
    other = "halves" if node.interleaved else "neighbours"
    yield (
        f"it pairs the features the other way, as {other}: see `interleaved`",
        partial(rope, *node._operands, interleaved=not node.interleaved),
    )
    yield "it rotates the wrong way", partial(node._over, node.src, node.cos, -node.sin)
