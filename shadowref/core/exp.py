"""``Exp``, the base of every lazy expression, and ``MakeTensorExp``, of every node."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from numpy.typing import ArrayLike, DTypeLike, NDArray

from shadowref.core import dtypes, graph, late, signatures
from shadowref.core.dtypes import DType, Scalar
from shadowref.core.errors import BackendError, ShapeError
from shadowref.core.methods import ArrayMethods
from shadowref.core.operators import Operators
from shadowref.core.tracking.history import NEVER, clock

if TYPE_CHECKING:
    from shadowref.core.tensor import Tensor
    from shadowref.core.tracking.updates import Mark
    from shadowref.viz.explanation import Explanation

Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[int, ...]
#: A range of indices on each axis.
Box: TypeAlias = tuple[range, ...]
Operand: TypeAlias = "Exp | ArrayLike"

_set_attribute = object.__setattr__


class Kind(enum.StrEnum):
    """How an expression reads its operands, in the four categories of mshadow.

    The category decides whether an expression can be assigned to, and whether it can be
    *fused*: computed in the same loop as the expressions around it, with no temporary
    array.
    """

    #: Has memory behind it and can be assigned to, like a tensor or a slice of one.
    RVALUE = "rvalue"
    #: Element-wise: reads its operands only at the index being computed.
    MAPPER = "mapper"
    #: Reads its operands at other indices, as a transpose does, but can still be fused.
    CHAINER = "chainer"
    #: Computes many elements together in a loop of its own, as a matrix product does.
    #: The name has nothing to do with complex numbers.
    COMPLEX = "complex"


class Exp(ArrayMethods, Operators):
    """A lazy tensor: a formula for one element, with a shape and a dtype.

    Building an expression checks the shapes and dtypes of its inputs, the *operands*,
    and computes nothing. The operands are read only when the expression is evaluated,
    so the same expression can be evaluated again after their contents change.

    Attributes
    ----------
    shape : tuple of int
        The length, or *extent*, of each axis, as in NumPy.
    size : int
        The number of elements.
    dtype : dtype
        The element type, always in native byte order.
    kind : Kind
        Whether the expression can be assigned to, and how it reads its operands.
    """

    shape: Shape
    size: int
    dtype: DType
    kind: Kind = Kind.CHAINER

    _operands: tuple[Exp, ...] = ()
    #: ``None`` fits any device, as scalars do.
    _device: str | None = None

    # What each built-in class declares, by the names of its attributes.

    #: The operands, in the order in which the back ends get them. Some may be None.
    _operand_names: tuple[str, ...] = ()
    #: What else decides the elements, beside the class, the shape and the dtype.
    _parameter_names: tuple[str, ...] = ()
    #: A number that is given to a program as it runs, and so may change at no cost.
    _number_name: str | None = None

    #: False for a user's class, whose operands are found by searching its attributes.
    _is_built_in = True
    #: What ``_sign`` returned, once it has been called.
    _signature: Any = None
    #: The attributes that a user has added, which nothing here looks at.
    _extras: frozenset[str] = frozenset()
    #: Whether ``grad`` returned it. The checker then allows any equivalent formula.
    _is_a_gradient = False
    #: Why ``grad`` must not pass through this node, if it must not.
    _gradient_refusal: str | None = None

    # For ``core/tracking``.

    _built_at = NEVER
    _is_evaluated = False
    #: Set on a gradient and on its loss. ``_rebinds`` is that of ``g`` in ``g *= 2``.
    _mark: Mark | None = None
    _rebinds: Mark | None = None
    #: What a fresh tensor, or one of NumPy's scalars, was computed from.
    _source: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_built_in = cls.__module__.startswith("shadowref.")

    @property
    def ndim(self) -> int:
        """Number of axes."""
        return len(self.shape)

    @property
    def device(self) -> str:
        """Where the operands live: ``"cpu"`` or ``"cuda"``."""
        return self._device or "cpu"

    @property
    def T(self) -> Exp:
        """The lazy transpose, which reverses the axes. Unlike NumPy, 1-D is refused."""
        reverse = late.TransposeExp if self.ndim in (1, 2) else late.transpose
        transposed: Exp = late.build(reverse, self)
        return transposed

    def eval(
        self, backend: str | None = None, *, out: Tensor | NDArray[Any] | None = None
    ) -> Tensor:
        """Compute every element, into fresh memory or into ``out``.

        Parameters
        ----------
        backend : str, optional
            The implementation to compute with: one of :func:`available_backends`. The
            default is the back end chosen with :func:`use_backend`, or, if none was
            chosen, the fast back end for the device that holds the operands.
        out : Tensor or ndarray, optional
            Where to write the result. It must have this expression's shape, and may be
            one of the operands.
        """
        if out is None:
            return late.evaluated(self, backend)  # type: ignore[no-any-return]
        return savers.evaluate_into(out, self, backend)

    def numpy(self, backend: str | None = None) -> NDArray[Any]:
        """Compute every element and return them as an ndarray in host memory."""
        return self.eval(backend).numpy()

    def at(self, *index: int) -> Scalar:
        """Compute the element at ``index`` from its definition in pure Python."""
        return late.element(self, index)

    def explain(self, *index: int) -> Explanation:
        """Trace which input elements the element at ``index`` is made of, and how."""
        explanation: Explanation = late.explain(self, index)
        return explanation

    def _at(self, index: Index) -> Scalar:
        """Define one element. ``index`` is in range; read operands with ``at``."""
        raise NotImplementedError(f"{type(self).__name__} must define _at(index)")

    # The defaults suit a node that only moves data. ``families.py`` asks the rest.

    def _fan_in(self) -> Sequence[float]:
        """For each operand, how many of its elements one element here reads."""
        return [1] * len(self._operands)

    def _cost(self) -> float:
        """Arithmetic per element, in additions, the operands' own left out."""
        return 0

    def _only_moves(self) -> bool:
        """Tell whether it does no arithmetic. A kernel does, even if its cost is 0."""
        return self._is_built_in and self.kind is not Kind.COMPLEX and not self._cost()

    def _with_gaps(self, items: Sequence[Any]) -> Sequence[Any]:
        """Given an item for each operand, add ``None`` for each absent one."""
        if "_operand_names" not in self.__dict__:
            return items
        present = dict(zip(self._operand_names, items, strict=True))
        return [present.get(name) for name in type(self)._operand_names]

    def _sign(self) -> Any:
        """Return its ``Signature``."""
        if self._signature is None:
            self.__dict__["_signature"] = signatures.of_node(self)
        return self._signature

    def _over(self, *operands: Exp, **changes: object) -> Self:
        """Return a copy of this node that reads other operands."""
        node = object.__new__(type(self))
        node._set(**attributes.over(self, operands) | changes)
        return node

    def _label(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return graph.outline(self)

    def _set(self, **values: object) -> None:
        """Store attributes at once, with no search among them for operands."""
        self.__dict__.update(values)

    def __setattr__(self, name: str, value: object) -> None:
        if "size" in self.__dict__:  # it has been built
            self._change(name, value)
        _set_attribute(self, name, value)

    def __delattr__(self, name: str) -> None:
        self._change(name, None)
        object.__delattr__(self, name)

    def _change(self, name: str, value: object) -> None:
        """Let a user add attributes, but not change one that kernels trust."""
        if name in self._extras:
            return
        if self._is_built_in:
            is_ours = name in self.__dict__ or hasattr(type(self), name)
        else:
            is_ours = name in ("shape", "size", "dtype", "_data")
        if is_ours:
            raise AttributeError(f"cannot set {name}: expressions are immutable")
        if self._is_built_in:
            self._set(_extras=self._extras | {name})


class MakeTensorExp(Exp):
    """Base class of the expressions that compute their own shape from their operands.

    Subclass it to define an expression of your own. Store the operands in attributes,
    call this constructor, and define ``_at(index)`` to return one output element. Such
    an expression runs only on the ``"reference"`` back end.

    To support :func:`grad`, also define ``_vjp(cotangent)``, the vector-Jacobian
    product. It takes the gradient with respect to the output, and returns the gradient
    with respect to each operand, in the order in which the operands were stored.

    Parameters
    ----------
    shape : tuple of int
        The output's shape.
    dtype : dtype
        The output's element type.

    Examples
    --------
    >>> class Diagonal(sr.MakeTensorExp):
    ...     def __init__(self, src):
    ...         self.src = src
    ...         super().__init__((min(src.shape),), src.dtype)
    ...
    ...     def _at(self, index):
    ...         return self.src.at(index[0], index[0])
    >>> Diagonal(sr.Tensor([[1, 2], [3, 4]]) * 10).numpy("reference")
    array([10, 40])
    """

    #: The function that builds this node, for messages and plans.
    _function: str | None = None

    def __init__(self, shape: Iterable[int], dtype: DTypeLike) -> None:
        name, state = self._label(), self.__dict__
        if self._is_built_in:
            present = [one for one in self._operand_names if state[one] is not None]
            if len(present) < len(self._operand_names):
                state["_operand_names"] = tuple(present)
            # A class with any number of operands has stored them already.
            operands = [*self._operands, *(state[one] for one in present)]
        else:
            operands = attributes.expressions_in(state.values())
        extents = call.Call(name).shape("shape", shape)
        state["_operands"], state["_device"] = tuple(operands), common_device(operands)
        state["dtype"], state["shape"] = dtypes.supported(dtype, name), extents
        state["size"], state["_built_at"] = math.prod(extents), clock.now

    def _change(self, name: str, value: object) -> None:
        super()._change(name, value)
        # Users' own nodes run only on the checked reference, so they may keep other
        # state, and may store their operands after calling __init__.
        if not self._is_built_in and (later := attributes.expressions_in([value])):
            operands = (*self._operands, *later)
            device = common_device(operands)
            self._set(_operands=operands, _device=device, _signature=None)

    def _label(self) -> str:
        return self._function or type(self).__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return attributes.rebuild, (attributes.flatten(self),)


def checked_size(function: str, shape: Shape) -> int:
    """Count the elements of ``shape``, which the kernels must be able to index."""
    size = math.prod(shape)
    if (size or math.prod(extent or 1 for extent in shape)) >= 2**63:
        raise ShapeError(f"{function}: shape={shape} has 2**63 elements or more")
    return size


def common_device(operands: Iterable[Exp]) -> str | None:
    """Return the one device that ``operands`` live on, if any of them has one."""
    device = None
    for operand in operands:
        if device and operand._device and operand._device != device:
            raise BackendError(
                f"one expression mixes tensors on {device!r} and {operand._device!r}. "
                'Move them to one device with .to("cuda") or .to("cpu").'
            )
        device = device or operand._device
    return device


# These need the classes above, and the classes' methods need them.
from shadowref.core import attributes, call, savers  # noqa: E402
