"""Cases for the maps: every ``op.*``, and ops written by users."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.drawing.drawer import INTEGERS, NUMBERS, Drawer
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core import DType, DTypeError, Exp, Op, Shape, ops
from shadowref.core.call import as_exp
from shadowref.core.ops import Primitive
from shadowref.expr.maps.map.reference import F, make_exp


def _leaky_relu(x: Exp) -> Exp:
    return ops.where(x > 0, x, 0.1 * x)


def _swish(x: Exp) -> Exp:
    return x * ops.sigmoid(1.702 * x)


def _hypotenuse(x: Exp, y: Exp) -> Exp:
    return ops.sqrt(x * x + y * y)


def _descent(weight: Exp, gradient: Exp) -> Exp:
    return weight - 0.01 * (0.3 * weight + gradient)


def _multiply_add(x: Exp, y: Exp, z: Exp) -> Exp:
    return x * y + z  # a fused multiply-add would round once, and differ


_WRITTEN = (_leaky_relu, _swish, _hypotenuse, _descent, _multiply_add)
#: Every operation that is drawn, by name.
OPS = {"plus": ops.plus, **ops.BUILT_IN} | {
    function.__name__[1:]: Op(function, function.__name__[1:]) for function in _WRITTEN
}
#: ``F`` takes its operands by position. A case needs names for them.
_NAMES = ("a", "b", "c")


def _by_keyword(function: Callable[..., Exp]) -> Callable[..., Exp]:
    def build(op: Op, a: Any, b: Any = None, c: Any = None) -> Exp:
        return function(op, *(x for x in (a, b, c) if x is not None))

    return build


def _other_gelu(case: Case) -> Iterator[Convention]:
    op = case.arguments["op"]
    if op is ops.gelu:
        yield (
            "it computes the tanh form of GELU",
            partial(rebuilt, case, op=ops.gelu_tanh),
        )
    if op is ops.gelu_tanh:
        yield "it computes the erf form of GELU", partial(rebuilt, case, op=ops.gelu)


@spec(_by_keyword(F), *_NAMES, name="F", conventions=(_other_gelu,))
def draw_map(d: Drawer) -> Arguments:
    pinned = {name: d.pinned(name) for name in _NAMES if d.pinned(name) is not None}
    needed = max((_NAMES.index(name) + 1 for name in pinned), default=1)
    op = d.pin("op", d.choice([op for op in OPS.values() if _arity(op) >= needed]))
    op = OPS[op] if isinstance(op, str) else ops.FROM_NUMPY.get(op, op)
    names = _NAMES[: _arity(op)]
    shape, dtype = _common_type(d, op, list(pinned.values()))
    # One operand has the full shape. Each other may be smaller, or of another type.
    full = None if pinned else d.choice(names)
    operands = {
        name: d.array(shape, dtype) if name == full else _companion(d, shape, dtype)
        for name in names
        if name not in pinned
    } | pinned
    operands = {name: operands[name] for name in names}
    if not _accepts(op, *operands.values()):  # such as uint8 + -3
        operands = {name: d.array(shape, dtype) for name in names} | pinned
        d.require(_accepts(op, *operands.values()), f"{op} refuses these operands")
    return {"op": op, **operands}


draw_make_exp = spec(_by_keyword(make_exp), *_NAMES, name="make_exp")(draw_map)


def _arity(op: Op | Callable[..., Any]) -> int:
    if isinstance(op, Primitive):
        return op.arity
    return len(inspect.signature(op.function if isinstance(op, Op) else op).parameters)


def _accepts(op: Op, *operands: Any) -> bool:
    try:
        F(op, *operands)
    except DTypeError:
        return False
    return True


def _common_type(d: Drawer, op: Op, pinned: list[Any]) -> tuple[Shape, DType]:
    """Draw the result's shape, and the dtype that most operands have."""
    tensors = [as_exp(x) for x in pinned if not isinstance(x, int | float)]
    if tensors:
        shapes = {tensor.shape for tensor in tensors}
        return np.broadcast_shapes(*shapes), tensors[0].dtype
    return d.shape(d.rank()), d.dtype(_accepted_dtypes(op))


def _accepted_dtypes(op: Op) -> list[DType]:
    takes_bool, takes_float = (
        _accepts(op, *[x] * _arity(op)) for x in (np.True_, np.float32(1))
    )
    return [*(NUMBERS if takes_float else INTEGERS), *[np.dtype(bool)] * takes_bool]


def _companion(d: Drawer, shape: Shape, dtype: DType) -> Any:
    """Draw an operand that broadcasts to ``shape``."""
    if d.chance(0.25):
        dtype = d.dtype()
    form = d.choice(("full", "full", "full", "smaller", "smaller", "weak", "scalar"))
    if form == "weak":
        return d.number(dtype)
    if form == "scalar":
        return dtype.type(d.number(dtype))
    if form == "smaller":
        last = shape[d.choice((0, 0, 1, 2)) :]
        shape = tuple(1 if d.chance(0.4) else extent for extent in last)
    return d.array(shape, dtype)
