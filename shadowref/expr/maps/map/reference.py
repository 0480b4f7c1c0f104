"""Maps: apply one operation to the elements at the same index."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from shadowref.core import (
    Call,
    DType,
    Exp,
    Index,
    Kind,
    Op,
    Operand,
    Scalar,
    Shape,
    dtypes,
    ops,
)
from shadowref.core.dtypes import is_float
from shadowref.core.exp import checked_size, common_device
from shadowref.core.families import ElementwiseExp
from shadowref.core.indices import broadcast_index
from shadowref.core.symbols import fixed, value_of
from shadowref.core.tracking.history import clock
from shadowref.expr.maps.scalar.reference import ScalarExp


class MapExp(ElementwiseExp):
    """What the maps of one, two and three operands share.

    Attributes
    ----------
    op : Op
        The operation.
    """

    op: Op
    #: What runs here. A user's op is a tree of maps below this node, and identity.
    _step: ops.Primitive
    #: The dtype that each operand is cast to before the step.
    _casts: tuple[DType, ...]
    #: The rule for its gradient, if that is not the step's own.
    _rule: str | None = None
    _parameter_names = ("_step", "_casts")

    def __init__(self, op: Op | Callable[..., Any], **operands: Operand) -> None:
        if not isinstance(op, Op):
            op = ops.FROM_NUMPY.get(op) or _user_op(op)
        call = Call(op.name)
        wrapped = call.as_stored if op is ops.identity else call.operand
        given = {name: wrapped(name, value) for name, value in operands.items()}
        shape = _broadcast_shape(call, list(given.values()))
        if isinstance(op, ops.Primitive):
            step, inputs = op, list(given.values())
        else:
            step, inputs = ops.identity, [_expanded(op, list(given.values()))]
        if len(inputs) != step.arity:
            raise TypeError(f"{op!r} takes {step.arity} operands, not {len(inputs)}")
        *casts, dtype = _signature(step, inputs)
        self._set(
            op=op,
            shape=shape,
            size=checked_size(op.name, shape),
            dtype=dtype,
            _built_at=clock.now,
            _is_evaluated=False,  # a dict is slow to grow later
            _step=step,
            _casts=tuple(casts),
            _operands=tuple(map(_typed, inputs, casts, [op.name] * len(casts))),
            _device=common_device(given.values()) or common_device(inputs),
            **given,
        )

    def _at(self, index: Index) -> Scalar:
        values = [
            dtypes.cast(operand.at(*broadcast_index(index, operand.shape)), dtype)
            for operand, dtype in zip(self._operands, self._casts, strict=True)
        ]
        return self._step.function(*values)

    def _cost(self) -> float:
        return self._step.cost

    def _label(self) -> str:
        return self.op.name

    def _over(self, *operands: Exp, **changes: object) -> Self:
        if not isinstance(self.op, ops.Primitive):
            # Cached copies must not keep a user's function, and all it holds, alive.
            changes["op"] = Op(ops.lost, self.op.name)
        return super()._over(*operands, **changes)


class UnaryMapExp(MapExp):
    """The lazy result of :func:`F` with one operand.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    src: Exp

    def __init__(self, op: Op | Callable[..., Any], src: Operand) -> None:
        super().__init__(op, src=src)


class BinaryMapExp(MapExp):
    """The lazy result of an operator, or of :func:`F` with two operands.

    Attributes
    ----------
    lhs, rhs : Exp
        The left and right operands.
    """

    lhs: Exp
    rhs: Exp

    def __init__(self, op: Op | Callable[..., Any], lhs: Operand, rhs: Operand) -> None:
        super().__init__(op, lhs=lhs, rhs=rhs)


class TernaryMapExp(MapExp):
    """The lazy result of :func:`F` with three operands.

    Attributes
    ----------
    item1, item2, item3 : Exp
        The operands, in order.
    """

    item1: Exp
    item2: Exp
    item3: Exp

    def __init__(
        self,
        op: Op | Callable[..., Any],
        item1: Operand,
        item2: Operand,
        item3: Operand,
    ) -> None:
        super().__init__(op, item1=item1, item2=item2, item3=item3)


def F(op: Op | Callable[..., Any], *operands: Operand) -> MapExp:
    r"""Apply an operation element by element.

    .. math:: out[i] = op(a[i],\; b[i],\; \ldots)

    Parameters
    ----------
    op : Op, ufunc or callable
        One of ``op.*``, the NumPy ufunc of the same meaning, or a Python function
        built from operators and ``op.*``. All of them run on every back end.
    *operands : Exp, array_like or number
        They broadcast and promote as in NumPy.

    Returns
    -------
    UnaryMapExp, BinaryMapExp or TernaryMapExp
        Lazy. Each operation rounds its result to its own dtype, so computing several in
        one loop gives the same values as computing them one at a time.

    Examples
    --------
    >>> sr.F(lambda x, y: sr.op.sqrt(x * x + y * y), [3.0, 5.0], [4.0, 12.0]).numpy()
    array([ 5., 13.])
    """
    match operands:
        case (lhs, rhs):
            return BinaryMapExp(op, lhs, rhs)
        case (src,):
            return UnaryMapExp(op, src)
        case (item1, item2, item3):
            return TernaryMapExp(op, item1, item2, item3)
        case ():
            raise TypeError("F needs at least one operand")
    return MapExp(op, **{f"item{n}": item for n, item in enumerate(operands, 1)})


def make_exp(op: Op | Callable[..., Any], *operands: Operand) -> MapExp:
    """Do as :func:`F` does. This is mshadow's other name for it, ``MakeExp``."""
    return F(op, *operands)


def _broadcast_shape(call: Call, operands: Sequence[Exp]) -> Shape:
    shapes = {operand.shape for operand in operands if operand.shape}
    if len(shapes) <= 1:
        return shapes.pop() if shapes else ()
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            listed = " and ".join(str(operand.shape) for operand in operands)
            raise call.error(
                f"the shapes {listed} do not broadcast: they differ on axis {axis}. "
                "To lay a vector along another axis, use broadcast(src, shape, axis)."
            )
        result.append(extents.pop() if extents else 1)
    return tuple(result)


def _weak_value(operand: Exp) -> int | float | None:
    is_weak = type(operand) is ScalarExp and operand.is_weak
    return operand.scalar if is_weak else None  # type: ignore[attr-defined]


def _weak_type(value: Any) -> type:
    return float if isinstance(value_of(value), float) else int


def _signature(step: ops.Primitive, operands: Sequence[Exp]) -> tuple[DType, ...]:
    values = [_weak_value(operand) for operand in operands]
    types: list[ops.OperandType] = [
        operand.dtype if value is None else _weak_type(value)
        for operand, value in zip(operands, values, strict=True)
    ]
    signature = step.signature(tuple(types))
    if step in ops.COMPARISONS:
        # As in NumPy, uint8 < 300 has an answer although uint8 + 300 has none.
        for place, value in enumerate(values):
            if value is not None and not dtypes.fits(value, signature[place]):
                value = fixed(value)
                wide: DType = np.dtype(np.uint64 if value >= 2**63 else np.int64)
                whole = not is_float(signature[place]) and dtypes.fits(value, wide)
                types[place] = wide if whole else np.dtype(np.float64)
                return step.signature(tuple(types))
    return signature


def _typed(operand: Exp, dtype: DType, function: str) -> Exp:
    """Give a weak scalar the dtype that it turned out to be used in."""
    value = _weak_value(operand)
    if value is None:
        return operand
    number = bool(fixed(value)) if dtype.kind == "b" else value
    typed = ScalarExp(dtypes.fitted(number, dtype, function), dtype)
    typed._set(_written=value_of(number))
    return typed


def _user_op(function: Callable[..., Any]) -> Op:
    if isinstance(function, np.ufunc):
        raise TypeError(
            f"F: op has no counterpart of np.{function.__name__}. Write it from "
            f"op.*, or call np.{function.__name__}(e), which evaluates e first."
        )
    return Op(function)


def _expanded(op: Op, operands: Sequence[Exp]) -> Exp:
    """Call a user's function once, on the lazy operands, to get its tree of maps."""
    weak = [_weak_value(operand) for operand in operands]
    arguments = [e if v is None else v for e, v in zip(operands, weak, strict=True)]
    with ops.writing(op):
        result = op.function(*arguments)
    if isinstance(value_of(result), int | float):
        return ops.right(operands[0], result)
    if not isinstance(value_of(result), Exp | np.generic):
        raise TypeError(f"the op {op.name} returned {result!r}, not an expression")
    body = Call(op.name).operand("the result", result)
    _check_element_wise(op, body, operands)
    return body


def _check_element_wise(op: Op, body: Exp, operands: Sequence[Exp]) -> None:
    seen, pending = set(operands), [body]
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        if node.kind is not Kind.MAPPER and node.shape:
            raise TypeError(
                f"the op {op.name} is not element-wise: it uses {node._label()}. Pass "
                "tensors as operands, or call the function itself, without F."
            )
        seen.add(node)
        pending += node._operands
