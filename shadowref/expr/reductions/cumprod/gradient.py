"""A factor gets the product of those before it, times what comes back from after it.

What comes back is ``r[i] = grad[i] + x[i + 1] * r[i + 1]``. Each round below doubles
the steps of that rule that have been taken. Nothing is divided, so a 0 is no trouble.
"""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp, ops
from shadowref.expr.layout.pad_axes.reference import pad_axes
from shadowref.expr.reductions.cumprod.reference import CumprodExp


def products_before(rows: Exp) -> Exp:
    """Multiply, for each element, all that come before it in its row."""
    widths = [(0, 0)] * (rows.ndim - 1) + [(1, 0)]
    return pad_axes(rows[..., :-1], widths, value=1).cumprod(-1)


def _moved_left(rows: Exp, places: int) -> Exp:
    return pad_axes(rows[..., places:], [(0, 0)] * (rows.ndim - 1) + [(0, places)])


def _times(a: Exp, b: Exp) -> Exp:
    """A product of factors from mid-row may overflow. Then a 0 must still cancel it."""
    return ops.where((ops.isinf(a) & (b == 0)) | (ops.isinf(b) & (a == 0)), 0, a * b)


def vjp(node: CumprodExp, grad: Exp) -> Gradients:
    x, back = (wide(e).swapaxes(node.axis, -1) for e in (node.src, grad))
    between, steps = _moved_left(x, 1), 1
    while steps < x.shape[-1]:
        back = back + _times(between, _moved_left(back, steps))
        between, steps = _times(between, _moved_left(between, steps)), 2 * steps
    return [(products_before(x) * back).swapaxes(node.axis, -1)]
