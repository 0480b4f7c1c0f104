"""``Placeholder``: a tensor whose memory is given only when a program runs."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from shadowref.core import dtypes, signatures
from shadowref.core.layout import SOMEWHERE, Layout, layout_fields
from shadowref.core.shortcuts import address_of
from shadowref.core.tensor import Tensor


class Placeholder(Tensor):
    """Elements that lie as ``_layout`` says, ``_offset`` bytes into a buffer."""

    _layout: Layout
    #: The number by which a program knows that memory.
    _buffer: int
    _offset: int

    def __init__(self, buffer: int, layout: Layout, offset: int = 0) -> None:
        self._set(
            _buffer=buffer,
            _layout=layout,
            _signature=signatures.of_layout(layout),
            _offset=offset,
            _device=layout.device,
            dtype=dtypes.supported(layout.dtype, "Tensor"),
            shape=layout.shape,
            size=math.prod(layout.shape),
        )

    def _addresses(self) -> NDArray[Any]:
        layout = self._layout
        return layout.at(SOMEWHERE + (not layout.aligned))

    def _view(self, key: tuple[Any, ...]) -> Placeholder:
        whole = self._addresses()
        return self._part(whole, whole[key])

    def _transposed(self, axes: tuple[int, ...]) -> Placeholder:
        whole = self._addresses()
        return self._part(whole, whole.transpose(axes))

    def _part(self, whole: NDArray[Any], part: NDArray[Any]) -> Placeholder:
        offset = self._offset + address_of(part) - address_of(whole)
        layout = Layout(*layout_fields(part, self.device))
        layout = layout._replace(is_constant=self._layout.is_constant)
        if not self._layout.aligned:  # by how much is not known
            layout = layout._replace(aligned=False)
        return Placeholder(self._buffer, layout, offset)

    def _label(self) -> str:
        return "Tensor"

    def __repr__(self) -> str:
        return f"Tensor(<not yet computed>, shape={self.shape}, dtype={self.dtype})"

    __str__ = __repr__
