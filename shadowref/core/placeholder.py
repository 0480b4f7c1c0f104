"""``Placeholder``: a tensor whose memory is given only when a program runs."""

from __future__ import annotations

import math
from typing import Any, Self

from numpy.typing import NDArray

from shadowref.core import dtypes, signatures, symbols
from shadowref.core.dtypes import DType
from shadowref.core.exp import Shape
from shadowref.core.layout import (
    SOMEWHERE,
    Layout,
    dense_layout,
    layout_fields,
)
from shadowref.core.shortcuts import address_of
from shadowref.core.tensor import Tensor


class Placeholder(Tensor):
    """Elements that lie as ``_layout`` says, ``_offset`` bytes into ``_buffer``.

    ``_buffer`` is whatever its maker knows that memory by.
    """

    _layout: Layout
    _buffer: Any
    _offset: int
    _writeable: bool

    def __init__(
        self, buffer: Any, layout: Layout, offset: int = 0, writeable: bool = True
    ) -> None:
        self._set(
            _buffer=buffer,
            _layout=layout,
            _signature=signatures.of_layout(layout),
            _offset=offset,
            _writeable=writeable,
            _device=layout.device,
            dtype=dtypes.supported(layout.dtype, "Tensor"),
            shape=layout.shape,
            size=math.prod(layout.shape),
        )

    @classmethod
    def dense(cls, buffer: Any, shape: Shape, dtype: DType, device: str) -> Self:
        """Stand for a whole buffer in row-major order."""
        return cls(buffer, dense_layout(shape, dtype, device))

    @property
    def _data(self) -> Any:
        if symbols.recorder.get() is not None:
            raise symbols.reading_error("a tensor's elements")
        raise TypeError(
            "this tensor was kept from a function that compile recorded, and has no "
            "elements. Return it from that function, or make it outside."
        )

    def _addresses(self) -> NDArray[Any]:
        layout = self._layout
        return layout.at(SOMEWHERE + (not layout.aligned), self._writeable)

    def _is_writeable(self) -> bool:
        return self._writeable

    def _view(self, key: tuple[Any, ...]) -> Placeholder:
        whole = self._addresses()
        return self._part(whole, whole[key])

    def _transposed(self, axes: tuple[int, ...]) -> Placeholder:
        whole = self._addresses()
        return self._part(whole, whole.transpose(axes))

    def _part(self, whole: NDArray[Any], part: NDArray[Any]) -> Placeholder:
        offset = self._offset + address_of(part) - address_of(whole)
        layout = Layout(*layout_fields(part, self.device))
        if not self._layout.aligned:  # by how much is not known
            layout = layout._replace(aligned=False)
        return Placeholder(self._buffer, layout, offset, self._writeable)

    def _label(self) -> str:
        return "Tensor"

    def __repr__(self) -> str:
        return f"Tensor(<not yet computed>, shape={self.shape}, dtype={self.dtype})"

    __str__ = __repr__
