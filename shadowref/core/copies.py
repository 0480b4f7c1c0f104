"""Pickling and copying tensors.

A copy of a view holds only the view's elements, so it is no view of its base's copy.
If both are copied together, ``grad`` must learn that they were once the same elements.
"""

from __future__ import annotations

import copy
from typing import Any

from numpy.typing import NDArray

from shadowref.core import constants, tensor
from shadowref.core.origins import base_of
from shadowref.core.tracking import escapes
from shadowref.core.tracking.history import Cause, joined

_DEEP_COPY = Cause("copy.deepcopy", "Use the original")
_PARTED = Cause(
    "a view that was pickled or deep-copied beside it",
    "Call grad first, and copy its result",
)


class Family:
    """The copies of one tensor and its views, within one pickle or deep copy."""

    def __init__(self) -> None:
        self._base: tensor.Tensor | None = None
        self._views: list[tensor.Tensor] = []

    def add(self, member: tensor.Tensor, is_base: bool) -> None:
        """Link the base and each view, in whichever order they come."""
        if is_base:
            self._base = member
        else:
            self._views.append(member)
        while self._base is not None and self._views:
            view = self._views.pop()
            sources = [escapes.copied([self._base], _PARTED), view._source]
            view._set(_source=joined([one for one in sources if one is not None]))


class _FamilyName:
    """Each pickle or deep copy that meets it turns it into one new ``Family``."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, ()


def _family_name(original: tensor.Tensor) -> Any:
    return vars(base_of(original)).setdefault("_family_name", _FamilyName())


def reduced(original: tensor.Tensor) -> tuple[Any, ...]:
    """Answer ``__reduce__``."""
    values = original.numpy()
    escapes.pickles.add(original, values)
    family, is_base = _family_name(original), original._origin is None
    return unpickled, (
        values,
        original.device,
        original._is_constant(),
        family,
        is_base,
    )


def unpickled(
    array: NDArray[Any], device: str, is_constant: bool, family: Family, is_base: bool
) -> tensor.Tensor:
    """Undo :func:`reduced`."""
    result = _tensor(array, device, is_constant, escapes.pickles.source_of(array))
    family.add(result, is_base)
    return result


def deep_copy(original: tensor.Tensor, memo: dict[int, Any]) -> tensor.Tensor:
    """Answer ``__deepcopy__``."""
    source = escapes.copied([original], _DEEP_COPY)
    values = original.numpy().copy("K")
    result = _tensor(values, original.device, original._is_constant(), source)
    copy.deepcopy(_family_name(original), memo).add(result, original._origin is None)
    return result


def _tensor(
    array: NDArray[Any], device: str, is_constant: bool, source: Any
) -> tensor.Tensor:
    result = tensor.Tensor._of(array.view(), "cpu").to(device)
    if is_constant:
        result = constants.constant(result)
    result._set(_source=source)
    return result
