"""Multiplying the elements along some axes."""

from collections.abc import Sequence

from shadowref.core import Call, Exp, Operand, dtypes
from shadowref.core.call import in_dtype
from shadowref.core.reducers import PRODUCT
from shadowref.expr.reductions.reduce.reference import ReduceExp


class ProdExp(ReduceExp):
    """The lazy result of :meth:`~ArrayMethods.prod`."""

    _function = "prod"

    def __init__(
        self, src: Operand, axes: int | Sequence[int], *, keepdims: bool = False
    ) -> None:
        source = Call("prod").operand("src", src)
        factors = in_dtype(source, dtypes.of_sum(source.dtype))
        super().__init__(factors, PRODUCT, axes, keepdims=keepdims)


def prod(
    src: Operand, axis: int | Sequence[int] | None = None, *, keepdims: bool = False
) -> Exp:
    """Carry out ``src.prod``."""
    call = Call("prod")
    source = call.operand("src", src)
    axes = range(source.ndim) if axis is None else call.axes("axis", axis, source.ndim)
    return ProdExp(source, axes, keepdims=keepdims)
