"""Nodes that absorb a scalar factor, as mshadow's products and reductions do."""

from typing import Any

from shadowref.core import dtypes, late, ops
from shadowref.core.dtypes import DType, Number, Scalar, is_float
from shadowref.core.exp import Exp, MakeTensorExp, Operand
from shadowref.core.symbols import Symbol, holds, value_of


class ScaledExp(MakeTensorExp):
    """A node whose every element is multiplied by ``scale`` as it is written.

    Attributes
    ----------
    scale : number
        The factor. Multiplying the expression by a Python number gives a copy whose
        ``scale`` includes that number.
    """

    scale: Number
    #: The scale if it is 1 or 0, for which back ends take other paths. Else ``None``.
    _special_scale: int | None
    #: For ``grad``: the node and the factor whose product this is, if it absorbed one.
    _scaling: tuple[Exp, Exp] | None = None

    def _scale_attributes(self, scale: Any) -> dict[str, Any]:
        if type(scale) is not Symbol and scale == 1:  # nothing will be multiplied
            return {"scale": value_of(scale), "_special_scale": 1, "_number_name": None}
        special = 0 if holds(_vanishes, self.dtype, scale) else None
        return {"scale": scale, "_special_scale": special, "_number_name": "scale"}

    def __mul__(self, other: Operand) -> Exp:
        scaled = self._times(other)
        return ops.mul(self, other) if scaled is None else scaled

    def __rmul__(self, other: Operand) -> Exp:
        scaled = self._times(other)
        return ops.mul(other, self) if scaled is None else scaled

    def _times(self, factor: Operand) -> Exp | None:
        """Return ``self * factor`` as one node, if the factor can move inside."""
        if ops.inside_an_op():  # an op is a tree of maps above its operands
            return None
        # Only a factor that leaves the dtype alone can move inside.
        weak = (int, float) if is_float(self.dtype) else (int,)
        if type(value_of(factor)) not in weak or self.dtype.kind == "b":
            return None
        if not holds(_can_merge, self.dtype, self.scale, factor):
            return None
        number: Any = factor
        attributes = self._scale_attributes(self.scale * number)
        attributes["_scaling"] = self, late.ScalarExp(factor)
        return self._over(*self._operands, **attributes)

    def _scaled(self, total: Number) -> Scalar:
        """Multiply an exact result by the scale, then round or wrap once."""
        if is_float(self.dtype):
            return self.dtype.type(total * float(self.dtype.type(self.scale)))
        if self.dtype.kind == "b":
            return self.dtype.type(total * self.scale)
        return dtypes.wrapped(int(total) * int(self.scale), self.dtype)


def _vanishes(dtype: DType, scale: Number) -> bool:
    return bool(dtype.type(scale) == 0)


def _can_merge(dtype: DType, first: Number, second: Number) -> bool:
    """Tell whether one factor can stand for two that are fine one after the other."""
    scale = first * second
    if not (dtypes.fits(second, dtype) and dtypes.fits(scale, dtype)):
        return False
    if first == 1 or not is_float(dtype):
        return True
    tiniest, greatest = dtypes.normal_range(dtype)
    return tiniest <= abs(scale) <= greatest
