"""Catching each operator that PyTorch code calls, through PyTorch's dispatcher.

The code runs on *stand-ins*: tensors with a shape and a dtype, but no elements. For
each operator PyTorch works out the result's shape and dtype, and so checks the call.
The table builds its expression. An operator that the table lacks is *decomposed*, by
PyTorch, into simpler ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import shadowref as sr
from shadowref._pytorch.operators import OPERATORS
from shadowref.casekit.drawing.drawer import any_dtype
from shadowref.core import Exp
from shadowref.core.call import in_dtype

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_META = torch.device("meta")


class NoCounterpart(NotImplementedError):
    """An operator cannot be replayed."""


@dataclass(eq=False)
class Storage:
    """The elements that a tensor and its views share. A write replaces them."""

    value: Exp


class StandIn(torch.Tensor):
    """A view of a storage: what ``steps`` make of its elements."""

    meta: torch.Tensor
    storage_of: Storage
    steps: tuple[Callable[[Exp], Exp], ...]
    #: The storage's elements when it was last read, and its own then.
    latest: tuple[Exp, Exp]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def of(meta: torch.Tensor, value: Exp) -> "StandIn":
        # It says that it is on the CPU, so that `device=x.device` gives real constants.
        made: Any = torch.Tensor._make_wrapper_subclass(
            StandIn, meta.shape, meta.stride(), dtype=meta.dtype, device="cpu"
        )
        made.meta, made.storage_of, made.steps = meta, Storage(value), ()
        made.latest = value, value
        return made  # type: ignore[no-any-return]

    def read(self) -> Exp:
        if self.latest[0] is not (stored := self.storage_of.value):
            self.latest = stored, self._viewed(stored)
        return self.latest[1]

    def _viewed(self, value: Exp) -> Exp:
        for step in self.steps:
            value = step(value)
        return value

    def write(self, value: Exp) -> None:
        old, value = (
            self.storage_of.value,
            in_dtype(value, any_dtype(self.dtype, "from_torch")),
        )
        if self.steps:  # view the positions, to see which elements are overwritten
            places = self._viewed(sr.Tensor(np.arange(old.size).reshape(old.shape)))
            writer = np.full(old.size, -1)
            writer[places.numpy().ravel()] = np.arange(places.size)
            writer = writer.reshape(old.shape)
            value = (
                sr.op.where(writer >= 0, value.ravel()[writer], old)
                if value.size
                else old
            )
        self.storage_of.value = value

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise TypeError("from_torch: a tensor was kept from one call for the next")

    def __repr__(self, **_: Any) -> str:
        return f"tensor(<no elements>, size={tuple(self.shape)}, dtype={self.dtype})"


class Replay(TorchDispatchMode):
    """One call of a user's function."""

    def __init__(self) -> None:
        super().__init__()
        #: By id, the real tensors that were met, each with its stand-in.
        self._constants: dict[int, tuple[torch.Tensor, StandIn]] = {}
        self._being_decomposed: list[Any] = []

    def stand_in(self, value: Exp) -> StandIn:
        dtype = getattr(torch, value.dtype.name)
        return StandIn.of(torch.empty(value.shape, dtype=dtype, device=_META), value)

    def read(self, tensor: torch.Tensor) -> Exp:
        return self._traced(tensor).read()

    def _traced(self, tensor: torch.Tensor) -> StandIn:
        if isinstance(tensor, StandIn):
            return tensor
        if id(tensor) not in self._constants:
            # A copy, so that a case stays as it is when the module is trained further.
            constant = sr.Tensor(tensor.detach().to("cpu", copy=True).contiguous())
            self._constants[id(tensor)] = tensor, self.stand_in(constant)
        return self._constants[id(tensor)][1]

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, self._traced, (args, kwargs or {}))
        name = func.overloadpacket.__name__ if func.namespace == "aten" else str(func)
        if not any(map(torch.is_tensor, tree_leaves((args, kwargs)))):
            return self._made(func, args, kwargs)
        if name in OPERATORS and not func._schema.is_mutable:
            if (
                result := self._from_the_table(name, func, args, kwargs)
            ) is not NotImplemented:
                return result
        elif name.endswith("_") and torch.Tag.inplace_view not in func.tags:
            plain = getattr(
                getattr(torch.ops.aten, name[:-1], None), func._overloadname, None
            )
            if plain is not None:
                args[0].write(
                    self.__torch_dispatch__(plain, types, args, kwargs).read()
                )
                return args[0]
        return self._decomposed(func, args, kwargs)

    def _made(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Let a factory, such as ``arange``, really run. It gives a constant."""
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise self._no_counterpart(func)
        made = func(*args, **kwargs)
        return tree_map_only(torch.Tensor, self._traced, made)

    def _from_the_table(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        meta = _without_elements(func, args, kwargs)
        given = _arguments(func, args, kwargs)
        if torch.Tag.pointwise in func.tags and meta.is_floating_point():
            given = [_promoted(x, meta) for x in given]
        values = tree_map_only(StandIn, StandIn.read, given)
        if (value := OPERATORS[name](meta, *values)) is NotImplemented:
            return NotImplemented
        result = _checked(func, meta, value)
        if func.is_view and _aliases(meta, args[0].meta):
            result.storage_of = args[0].storage_of
            result.steps = (
                *args[0].steps,
                lambda x: OPERATORS[name](meta, x, *values[1:]),
            )
            result.latest = result.storage_of.value, result.latest[1]
        return result

    def _decomposed(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func.has_kernel_for_dispatch_key(_COMPOSITE):
            rule = func.decompose
        elif func in decomposition_table and func not in self._being_decomposed:
            rule = decomposition_table[func]
        else:
            raise self._no_counterpart(func)
        self._being_decomposed.append(func)
        try:
            with self:
                return rule(*args, **kwargs)
        finally:
            self._being_decomposed.pop()

    def _no_counterpart(self, func: Any) -> NoCounterpart:
        outer, *inner = [*self._being_decomposed, func]
        message = f"from_torch: shadowref has no counterpart of {outer.overloadpacket}"
        if inner and func is not outer:
            message += f", which needs {func.overloadpacket}"
        if torch.Tag.nondeterministic_seeded in {*func.tags, *outer.tags}:
            message += ". It is random. For dropout, call module.eval() first"
        elif torch.Tag.data_dependent_output in func.tags:
            message += ". Python cannot read an element: choose with torch.where"
        return NoCounterpart(f"{message}.")


def _without_elements(func: Any, args: Any, kwargs: Any) -> Any:
    """Have PyTorch check a call, and describe its result."""
    args, kwargs = tree_map_only(StandIn, lambda x: x.meta, (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: _META, (args, kwargs))
    return func(*args, **kwargs)


def _arguments(func: Any, args: Any, kwargs: Any) -> list[Any]:
    """List every argument in the order of the operator's schema."""
    rest = func._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(one.name, one.default_value) for one in rest)]


def _promoted(operand: Any, result: torch.Tensor) -> Any:
    """Cast as PyTorch does: NumPy would take an int64 and a float32 to float64."""
    if not isinstance(operand, StandIn) or operand.dtype == torch.bool:
        return operand
    return in_dtype(operand.read(), any_dtype(result.dtype, "from_torch"))


def _aliases(result: torch.Tensor, source: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(result, source))


def _checked(func: Any, meta: Any, value: Any) -> Any:
    def one(described: torch.Tensor, e: Exp) -> StandIn:
        assert e.shape == described.shape, f"{func}: {e.shape} is not {described.shape}"
        return StandIn.of(
            described, in_dtype(e, any_dtype(described.dtype, "from_torch"))
        )

    return tree_map(one, meta, value)
