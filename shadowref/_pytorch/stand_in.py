"""``StandIn``: a PyTorch tensor that has an expression in place of elements."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

import shadowref as sr
from shadowref._pytorch.layers import dtype_of
from shadowref._pytorch.quantized import converted
from shadowref.core import DType, Exp

#: Makes a view of an expression.
Step = Callable[[Exp], Exp]


@dataclass
class Bitcast:
    """The step to a view of another dtype."""

    dtype: DType

    def __call__(self, value: Exp) -> Exp:
        return value.view(self.dtype)


def unfollowed(value: Exp, cause: str) -> Exp:
    """Return the same elements. PyTorch's gradient of them is not their formula's."""
    copy = value._over(*value._operands) if value._operands else +value
    copy._set(
        _gradient_refusal=f"from_torch: no gradient is known for {cause}. Write it "
        "with plain operators, and with detach() where no gradient should pass."
    )
    return copy


@dataclass(eq=False)
class Storage:
    """The elements that a tensor and its views share. A write replaces them."""

    value: Exp
    #: How PyTorch would have laid them out.
    strides: tuple[int, ...]
    #: Whether they depend on no argument of the function.
    is_constant: bool
    #: ``detach`` gives another storage of the same elements. All share this list.
    twins: list["Storage"] = field(default_factory=list)
    is_detached: bool = False

    def detached(self) -> "Storage":
        twin = replace(self, value=sr.stop_gradient(self.value), is_detached=True)
        self.twins += [twin] if self.twins else [self, twin]
        return twin

    def assign(self, value: Exp, is_constant: bool) -> None:
        for twin in self.twins:
            twin.is_constant &= is_constant
            twin.value = (
                sr.stop_gradient(value)
                if twin.is_detached
                else unfollowed(value, "a write through a detached view")
            )
        self.value = value
        self.is_constant &= is_constant

    def strided(self, view: torch.Tensor) -> Step:
        """Return the step to any view, from its place in memory."""

        def laid_over(memory: Any, shape: Any, strides: Any) -> Any:
            return as_strided(memory, shape, [n * memory.itemsize for n in strides])

        memory = np.zeros(view.untyped_storage().nbytes() // view.itemsize, np.int64)
        positions = np.arange(self.value.size).reshape(self.value.shape)
        laid_over(memory, positions.shape, self.strides)[...] = positions
        index = laid_over(memory[view.storage_offset() :], view.shape, view.stride())
        return lambda whole: whole.ravel()[index]


class StandIn(torch.Tensor):
    """It shows what ``steps`` make of the elements of ``memory``."""

    #: A tensor of the same layout on PyTorch's "meta" device, which holds no data.
    meta: torch.Tensor
    memory: Storage
    steps: tuple[Step, ...]
    #: The storage's elements when it was last read, and its own then.
    latest: tuple[Exp, Exp]

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(meta: torch.Tensor, value: Exp, is_constant: bool) -> "StandIn":
        layout = meta.shape, meta.stride(), meta.storage_offset()
        made: Any = torch.Tensor._make_wrapper_subclass(
            StandIn, *layout, dtype=meta.dtype, device="cpu"
        )
        value = converted(value, dtype_of(meta))
        assert value.shape == meta.shape, f"{value.shape} is not {meta.shape}"
        made.meta, made.steps, made.latest = meta, (), (value, value)
        made.memory = Storage(value, meta.stride(), is_constant)
        return made  # type: ignore[no-any-return]

    def viewing(self, memory: Storage, steps: tuple[Step, ...]) -> "StandIn":
        """Make it a view, which follows later writes."""
        self.memory, self.steps, self.latest = (
            memory,
            steps,
            (memory.value, self.read()),
        )
        return self

    def detached(self) -> "StandIn":
        twin = StandIn.of(self.meta, sr.stop_gradient(self.read()), False)
        return twin.viewing(self.memory.detached(), self.steps)

    def reinterpreted(self, meta: torch.Tensor) -> "StandIn":
        """Return the view of the same bits that ``meta`` describes."""
        step = Bitcast(dtype_of(meta))
        view = StandIn.of(meta, step(self.read()), False)
        return view.viewing(self.memory, (*self.steps, step))

    def refuse_if_reinterpreted(self, action: str) -> None:
        """Its elements are not the storage's, so they have no positions there."""
        if any(isinstance(step, Bitcast) for step in self.steps):
            raise NotImplementedError(
                f"from_torch: shadowref has no {action} a view as another dtype. "
                "Take a clone() of it first."
            )

    def read(self) -> Exp:
        if self.latest[0] is not (stored := self.memory.value):
            self.latest = stored, self._viewed(stored)
        return self.latest[1]

    def _viewed(self, value: Exp) -> Exp:
        for step in self.steps:
            value = step(value)
        return value

    def write(self, source: "StandIn") -> None:
        self.refuse_if_reinterpreted("write to")
        old, new = self.memory.value, converted(source.read(), dtype_of(self))
        if self.steps:  # view the positions, to see which elements are overwritten
            places = self._viewed(sr.Tensor(np.arange(old.size).reshape(old.shape)))
            writer = np.full(old.size, -1)
            writer[places.numpy().ravel()] = np.arange(places.size)
            writer = writer.reshape(old.shape)
            new = (
                sr.op.where(writer >= 0, new.ravel()[writer], old) if new.size else old
            )
        self.memory.assign(new, source.memory.is_constant)

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise TypeError("from_torch: a tensor was kept from one call for the next")

    def __repr__(self, **_: Any) -> str:
        return f"tensor(<no elements>, size={tuple(self.shape)}, dtype={self.dtype})"
