"""Cases and error bound for ``transpose`` and ``.T``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core import Exp, Operand
from shadowref.core.call import as_exp
from shadowref.expr.layout.transpose.reference import TransposeExExp, transpose


def inverse_permutation(case: Case) -> Iterator[Convention]:
    """Yield the reading in which ``axes`` says where each axis goes."""
    if (axes := case.arguments.get("axes")) is not None:
        inverse = np.argsort(np.mod(axes, np.size(axes) or 1)).tolist()
        yield "it applies the inverse permutation", partial(rebuilt, case, axes=inverse)


@spec(transpose, "src", conventions=(inverse_permutation,))
def draw_transpose(d: Drawer) -> Arguments:
    rank = None if d.pinned("axes") is None else len(d.pinned("axes"))
    src = d.operand("src", least=(0,) * (rank or 0), max_rank=rank)
    order = d.shuffled(range(src.ndim))
    axes = [d.spelled(axis, src.ndim) for axis in order]
    return {"src": src, "axes": tuple(d.pin("axes", axes, range(src.ndim)[::-1]))}


def _transposed(src: Operand) -> Exp:
    return as_exp(src).T


@spec(_transposed, "src", name="T")
def draw_t(d: Drawer) -> Arguments:
    return {"src": d.operand("src", (0, 0), max_rank=None if d.chance(0.2) else 2)}


@bound(TransposeExExp)
def bound_transpose(node: TransposeExExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: array.transpose(node.axes))
