"""The element-wise operations: what each computes, and in which dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shadowref.core import definitions, dtypes, late
from shadowref.core.definitions import in_double, widened
from shadowref.core.dtypes import DType, Scalar
from shadowref.core.errors import DTypeError

if TYPE_CHECKING:
    from shadowref.core.exp import Exp, Operand

#: An operand's dtype. Python numbers are weak and give ``int`` or ``float`` instead.
OperandType: TypeAlias = "DType | type"
#: Maps the operands' types to the dtypes they are cast to, then the result's.
TypeRule: TypeAlias = Callable[..., tuple[DType, ...]]

_being_written: ContextVar[str | None] = ContextVar("op being written", default=None)


class Op:
    """An element-wise operation. Calling it builds a lazy expression.

    To define your own, wrap a function that uses only Python's operators and the
    operations in :mod:`shadowref.op`. The function is not called for each element. It
    is called once, with lazy expressions as its arguments, and the expression that it
    builds runs on every back end, in the same loop as the operations around it.

    Parameters
    ----------
    function : callable
    name : str, optional
        The name to show in error messages and printed expressions. By default the
        function's name.

    Attributes
    ----------
    function : callable
        The definition.
    name : str
        The name shown in error messages and printed expressions.

    Examples
    --------
    >>> @sr.Op
    ... def leaky_relu(x):
    ...     return sr.op.where(x > 0, x, 0.5 * x)
    >>> leaky_relu([-2.0, 3.0]).numpy()
    array([-1.,  3.])
    """

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        if not callable(function):
            raise TypeError(f"an op must be a function or one of op.*: {function!r}")
        self.function = function
        self.name: str = name or str(getattr(function, "__name__", "op"))

    def __call__(self, *operands: Operand) -> Exp:
        """Build the expression that applies this operation to ``operands``."""
        node: Exp = late.build_map(self, *operands)
        return node

    def __repr__(self) -> str:
        return f"op.{self.name}" if is_built_in(self) else f"Op({self.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        if is_built_in(self):
            return _built_in, (self.name,)
        # A node holds what its function built, so it survives without a lambda.
        importable = "<" not in getattr(self.function, "__qualname__", "")
        wrapped = isinstance(_global_named_like(self.function), Op)
        return Op, (self.function if importable and not wrapped else lost, self.name)


class Primitive(Op):
    """An operation that each back end implements itself.

    Here ``function`` is the definition, on NumPy scalars that are already cast.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Scalar],
        arity: int,
        rule: TypeRule,
        cost: int,
    ) -> None:
        super().__init__(function, name)
        self.arity, self.cost, self._rule = arity, cost, rule
        self._signatures: dict[tuple[Any, ...], tuple[DType, ...]] = {}

    def signature(self, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
        """Return the dtype that each operand is cast to, then the result's."""
        # float64 compares equal to float, but it does not hash like it.
        if types not in self._signatures:
            try:
                resolved = dtypes.resolved(self._rule, *types)
                found = [dtypes.supported(t, self.name) for t in resolved]
            except TypeError:
                names = " and ".join(getattr(t, "__name__", str(t)) for t in types)
                raise DTypeError(
                    f"op.{self.name} is not defined for {names}. Cast with tcast first."
                ) from None
            self._signatures[types] = tuple(found)
        return self._signatures[types]


BUILT_IN: dict[str, Op] = {}
#: The NumPy functions that mean the same as an op.
FROM_NUMPY: dict[Callable[..., Any], Op] = {}


def is_built_in(op: Op) -> bool:
    """Tell one of ``op.*`` from a user's op, which may have the same name."""
    return BUILT_IN.get(op.name) is op


def _built_in(name: str) -> Op:
    return BUILT_IN[name]


def _global_named_like(function: Callable[..., Any]) -> object:
    return getattr(function, "__globals__", {}).get(getattr(function, "__name__", ""))


def lost(*operands: Operand) -> Exp:
    """Stand in for the function of an op whose maps are already built."""
    raise TypeError("this op's function could not be pickled; define the op again")


@contextmanager
def writing(op: Op) -> Iterator[None]:
    """Mark the time in which a user's op builds its expression."""
    token = _being_written.set(op.name)
    try:
        yield
    finally:
        _being_written.reset(token)


def inside_an_op() -> bool:
    """Tell whether a user's op is building its expression."""
    return _being_written.get() is not None


def refuse_evaluation_inside_an_op() -> None:
    """Stop ``math.exp(x)`` in an op from freezing today's values into the tree."""
    if name := _being_written.get():
        raise TypeError(
            f"the op {name} asks for its operands' values, but it is called once, on "
            "lazy expressions. Build it from operators and op.* only."
        )


#: Stands as the rule of a test in a gradient that picks one side of a kink.
KINK = "kink"


def differentiated_as(name: str, node: Exp) -> Exp:
    """Give a new map another rule in its ``gradient.py``, for its kink's sake."""
    node._set(_rule=name)
    return node


def clipped_by(clamp: Op, x: Operand, bound: Operand) -> Exp:
    """Apply ``maximum`` or ``minimum``. At the bound, ``x`` gets all the gradient."""
    return differentiated_as(f"clip by {clamp.name}", clamp(x, bound))


# Type rules


def _as_in(ufunc: np.ufunc) -> TypeRule:
    def rule(*types: Any) -> tuple[DType, ...]:
        if not any(isinstance(t, np.dtype) for t in types):
            types = tuple(np.dtype(t) for t in types)
        return ufunc.resolve_dtypes((*types, None))

    return rule


def _promoted(*types: OperandType) -> tuple[DType, ...]:
    return (dtypes.promoted(*types),) * (len(types) + 1)


def _as_in_round(operand: OperandType) -> tuple[DType, ...]:
    """Keep integers as they are, and make floats of bools."""
    return _as_in(np.rint)(operand) if operand == np.dtype(bool) else _promoted(operand)


def _selected(condition: OperandType, *choices: OperandType) -> tuple[DType, ...]:
    return (np.dtype(bool), *_promoted(*choices))


# The table


def _primitive(
    name: str,
    function: Callable[..., Scalar],
    arity: int,
    rule: TypeRule,
    cost: int = 1,
) -> Primitive:
    BUILT_IN[name] = op = Primitive(name, function, arity, rule, cost)
    return op


def _like(
    ufunc: np.ufunc,
    name: str,
    function: Callable[..., Scalar] | None = None,
    cost: int = 1,
) -> Primitive:
    op = _primitive(name, function or ufunc, ufunc.nin, _as_in(ufunc), cost)
    FROM_NUMPY[ufunc] = op
    return op


def _to_float(name: str, function: Callable[..., Scalar], cost: int) -> Primitive:
    return _primitive(name, function, 1, _as_in(np.exp), cost)


def _composite(name: str, function: Callable[..., Exp]) -> Op:
    BUILT_IN[name] = op = Op(function, name)
    return op


identity = _primitive("identity", lambda x: x, 1, _promoted, cost=0)
right = _primitive("right", lambda _, y: y, 2, _promoted, cost=0)
where = _primitive("where", lambda c, x, y: x if c else y, 3, _selected)

plus = _like(np.add, "plus")
minus = _like(np.subtract, "minus")
mul = _like(np.multiply, "mul")
div = _like(np.true_divide, "div", cost=2)
negation = _like(np.negative, "negation")
abs = _like(np.absolute, "abs")
sign = _like(np.sign, "sign", definitions.sign)
square = _like(np.square, "square")
sqrt = _like(np.sqrt, "sqrt", cost=2)
reciprocal = _like(np.reciprocal, "reciprocal", definitions.reciprocal, cost=2)
power = _like(np.power, "power", definitions.power, cost=24)
maximum = _like(np.maximum, "maximum")
minimum = _like(np.minimum, "minimum")
floor = _like(np.floor, "floor")
ceil = _like(np.ceil, "ceil")
trunc = _like(np.trunc, "trunc")
copysign = _like(np.copysign, "copysign")

exp = _like(np.exp, "exp", in_double(np.exp), cost=8)
log = _like(np.log, "log", in_double(np.log), cost=8)
sin = _like(np.sin, "sin", in_double(np.sin), cost=8)
cos = _like(np.cos, "cos", in_double(np.cos), cost=8)
tanh = _like(np.tanh, "tanh", in_double(np.tanh), cost=8)

lt = _like(np.less, "lt")
le = _like(np.less_equal, "le")
gt = _like(np.greater, "gt")
ge = _like(np.greater_equal, "ge")
eq = _like(np.equal, "eq")
ne = _like(np.not_equal, "ne")
COMPARISONS = (lt, le, gt, ge, eq, ne)

sigmoid = _to_float("sigmoid", definitions.sigmoid, cost=8)
softrelu = _to_float("softrelu", definitions.softrelu, cost=24)
relu = _primitive("relu", definitions.relu, 1, _promoted)
relu_grad = _primitive("relu_grad", definitions.relu_grad, 1, _promoted)

clip = _composite(
    "clip", lambda x, low, high: clipped_by(minimum, clipped_by(maximum, x, low), high)
)
sigmoid_grad = _composite("sigmoid_grad", lambda y: y * (1 - y))
tanh_grad = _composite("tanh_grad", lambda y: 1 - y * y)

log1p = _like(np.log1p, "log1p", in_double(np.log1p), cost=8)
expm1 = _like(np.expm1, "expm1", in_double(np.expm1), cost=8)
log2 = _like(np.log2, "log2", in_double(np.log2), cost=8)
exp2 = _like(np.exp2, "exp2", in_double(np.exp2), cost=8)
erf = _to_float("erf", in_double(math.erf), cost=16)
rsqrt = _to_float("rsqrt", definitions.rsqrt, cost=4)
silu = _to_float("silu", definitions.silu, cost=8)
gelu = _to_float("gelu", definitions.gelu, cost=16)
gelu_tanh = _to_float("gelu_tanh", definitions.gelu_tanh, cost=12)

round = FROM_NUMPY[np.round] = _primitive(
    "round", definitions.nearest_even, 1, _as_in_round
)
floor_divide = _like(np.floor_divide, "floor_divide", widened(np.floor_divide), cost=24)
remainder = _like(np.remainder, "remainder", widened(np.remainder), cost=24)

isnan = _like(np.isnan, "isnan")
isinf = _like(np.isinf, "isinf")
isfinite = _like(np.isfinite, "isfinite")

bitwise_and = _like(np.bitwise_and, "bitwise_and")
bitwise_or = _like(np.bitwise_or, "bitwise_or")
bitwise_xor = _like(np.bitwise_xor, "bitwise_xor")
invert = _like(np.invert, "invert")
left_shift = _like(np.left_shift, "left_shift")
right_shift = _like(np.right_shift, "right_shift")

FROM_NUMPY.update({np.positive: identity, np.where: where, np.clip: clip})

#: The ops that are flat but for their jumps, so that no gradient passes through them.
STEP_FUNCTIONS = frozenset({sign, floor, ceil, trunc, round, floor_divide, relu_grad})
