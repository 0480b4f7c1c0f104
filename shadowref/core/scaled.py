"""Nodes that absorb a scalar factor, as mshadow's products and reductions do."""

from typing import Any

from shadowref.core import dtypes, ops
from shadowref.core.dtypes import Number, Scalar
from shadowref.core.exp import Exp, MakeTensorExp, Operand


class ScaledExp(MakeTensorExp):
    """A node whose every element is multiplied by ``scale`` as it is written.

    Attributes
    ----------
    scale : number
        The factor. Multiplying the node by a Python number gives a copy with another.
    """

    scale: Number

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
        weak = (int, float) if self.dtype.kind == "f" else (int,)
        if type(factor) not in weak or self.dtype.kind == "b":
            return None
        number: Any = factor
        scale = self.scale * number
        if not (dtypes.fits(number, self.dtype) and dtypes.fits(scale, self.dtype)):
            return None
        if self.scale != 1 and self.dtype.kind == "f":
            tiniest, greatest = dtypes.normal_range(self.dtype)
            if not tiniest <= abs(scale) <= greatest:
                return None  # two factors that are fine one after the other
        return self._over(*self._operands, scale=scale)

    def _scaled(self, total: Number) -> Scalar:
        """Multiply an exact result by the scale, then round or wrap once."""
        if self.dtype.kind == "f":
            return self.dtype.type(total * float(self.dtype.type(self.scale)))
        if self.dtype.kind == "b":
            return self.dtype.type(total * self.scale)
        return dtypes.wrapped(int(total) * int(self.scale), self.dtype)
