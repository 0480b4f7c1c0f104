"""``Operators``: what Python's operators do to an expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shadowref import core
from shadowref.core import late, ops

if TYPE_CHECKING:
    from shadowref.core.exp import Exp, Operand  # uncounted: only for type checkers


def _operator(op: ops.Op) -> Callable[[Any, Operand], Exp]:
    def apply(self: Exp, other: Operand) -> Exp:
        node: Exp = late.build_map(op, self, other)
        return node

    return apply


def _reflected(op: ops.Op) -> Callable[[Any, Operand], Exp]:
    def apply(self: Exp, other: Operand) -> Exp:
        node: Exp = late.build_map(op, other, self)
        return node

    return apply


def _update(saver: str) -> Callable[[Any, Operand], Any]:
    def apply(self: Any, other: Operand) -> Any:
        return core.savers.augmented(self, saver, other)

    return apply


def _equality(op: ops.Op) -> Callable[[Any, object], Any]:
    def apply(self: Exp, other: Any) -> Any:
        # Tools compare whatever they hold with None and with strings.
        if other is None or isinstance(other, str):
            return NotImplemented
        return op(self, other)

    return apply


class Operators:
    """Arithmetic and comparisons build lazy expressions; assignments write at once."""

    __add__, __radd__ = _operator(ops.plus), _reflected(ops.plus)
    __sub__, __rsub__ = _operator(ops.minus), _reflected(ops.minus)
    __mul__, __rmul__ = _operator(ops.mul), _reflected(ops.mul)
    __truediv__, __rtruediv__ = _operator(ops.div), _reflected(ops.div)
    __pow__, __rpow__ = _operator(ops.power), _reflected(ops.power)
    __floordiv__ = _operator(ops.floor_divide)
    __rfloordiv__ = _reflected(ops.floor_divide)
    __mod__, __rmod__ = _operator(ops.remainder), _reflected(ops.remainder)
    __and__, __rand__ = _operator(ops.bitwise_and), _reflected(ops.bitwise_and)
    __or__, __ror__ = _operator(ops.bitwise_or), _reflected(ops.bitwise_or)
    __xor__, __rxor__ = _operator(ops.bitwise_xor), _reflected(ops.bitwise_xor)
    __lshift__, __rlshift__ = _operator(ops.left_shift), _reflected(ops.left_shift)
    __rshift__, __rrshift__ = _operator(ops.right_shift), _reflected(ops.right_shift)
    __lt__, __le__ = _operator(ops.lt), _operator(ops.le)
    __gt__, __ge__ = _operator(ops.gt), _operator(ops.ge)
    __eq__, __ne__ = _equality(ops.eq), _equality(ops.ne)
    __hash__ = object.__hash__

    def __matmul__(self: Any, other: Operand) -> Exp:
        product: Exp = late.build(late.matmul, self, other)
        return product

    def __rmatmul__(self: Any, other: Operand) -> Exp:
        product: Exp = late.build(late.matmul, other, self)
        return product

    def __neg__(self: Any) -> Exp:
        return ops.negation(self)

    def __pos__(self: Any) -> Exp:
        return ops.identity(self)

    def __abs__(self: Any) -> Exp:
        return ops.abs(self)

    def __invert__(self: Any) -> Exp:
        return ops.invert(self)

    def __contains__(self: Any, value: Operand) -> bool:
        found = self == value
        return found is not False and bool(found.any())

    def __getitem__(self: Any, key: Any) -> Exp:
        return core.indexing.get_item(self, key)

    def __setitem__(self: Any, key: Any, value: Operand) -> None:
        core.indexing.set_item(self, key, value)

    __iadd__, __isub__ = _update("+="), _update("-=")
    __imul__, __itruediv__ = _update("*="), _update("/=")
    __ifloordiv__, __imod__ = _update("//="), _update("%=")
    __ipow__, __imatmul__ = _update("**="), _update("@=")
    __iand__, __ior__, __ixor__ = _update("&="), _update("|="), _update("^=")
    __ilshift__, __irshift__ = _update("<<="), _update(">>=")
