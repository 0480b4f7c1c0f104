"""``DeviceArray``: a strided view of device memory, as an ndarray is of the host's."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.core import DType, Shape
from shadowref.core.dtypes import typestr
from shadowref.core.indices import row_major_strides
from shadowref.core.layout import Layout
from shadowref.core.shortcuts import address_of


class Slot(int):
    """The number of a program's buffer, whose address is known only in a run."""


@dataclass(frozen=True)
class DeviceArray:
    """The address of element zero, and strides in elements."""

    address: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType
    #: Whatever keeps the memory alive. If it is a ``Slot``, the address counts from
    #: the start of that buffer.
    owner: Any
    writeable: bool = True

    @classmethod
    def dense(cls, address: int, shape: Shape, dtype: DType, owner: Any) -> DeviceArray:
        """Describe elements that lie in row-major order."""
        return cls(address, shape, row_major_strides(shape), dtype, owner)

    @classmethod
    def laid_out(cls, address: int, layout: Layout, owner: Any) -> DeviceArray:
        """Describe elements that lie as ``layout`` says, whose strides are in bytes."""
        strides = tuple(stride // layout.dtype.itemsize for stride in layout.strides)
        return cls(address, layout.shape, strides, layout.dtype, owner)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, row_major_strides(self.shape), strict=True)
        return not self.size or all(n == 1 or have == want for n, have, want in axes)

    @property
    def reach(self) -> tuple[int, int]:
        """The offsets of the lowest element, and of the end of the highest."""
        steps = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
        return sum(min(s, 0) for s in steps), sum(max(s, 0) for s in steps) + 1

    def interface(self) -> dict[str, Any]:
        """Return the keys that NumPy's and CUDA's array interfaces share."""
        strides = tuple(stride * self.dtype.itemsize for stride in self.strides)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": typestr(self.dtype),
            "strides": None if self.is_dense else strides,
            "data": (self.address if self.size else 0, not self.writeable),
        }

    def addresses(self) -> NDArray[Any]:
        """Return an ndarray over these addresses, so that NumPy can reason about them.

        Reading or printing its elements would crash: they are not host memory.
        """
        interface = {
            **self.interface(),
            "data": (self.address or 1, not self.writeable),
        }
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self))
        return array.view(self.dtype)  # the interface has no word for bfloat16

    def __getitem__(self, key: tuple[Any, ...]) -> DeviceArray:
        """Take a view. ``key`` holds an ellipsis, so NumPy reads no element."""
        whole = self.addresses()
        view = whole[key]
        return replace(
            self,
            # NumPy refuses the address 0, which a slot's array has, so take a distance.
            address=self.address + address_of(view) - address_of(whole),
            shape=view.shape,
            strides=tuple(stride // view.itemsize for stride in view.strides),
        )

    def transpose(self, axes: tuple[int, ...]) -> DeviceArray:
        """Take the view whose axis ``i`` is this one's ``axes[i]``."""
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(self.strides[a] for a in axes))
