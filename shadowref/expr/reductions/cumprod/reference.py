"""Running products."""

from shadowref.core import Call, Operand
from shadowref.core.reducers import PRODUCT
from shadowref.expr.reductions.cumsum.reference import ScanExp


class CumprodExp(ScanExp):
    """The lazy result of :meth:`~ArrayMethods.cumprod`."""

    _function = "cumprod"
    _reducer = PRODUCT


def cumprod(src: Operand, axis: int | None = None) -> CumprodExp:
    """Carry out ``src.cumprod``."""
    source = Call("cumprod").operand("src", src)
    if axis is None or not source.ndim:
        source = source.ravel()
    return CumprodExp(source, 0 if axis is None else axis)
