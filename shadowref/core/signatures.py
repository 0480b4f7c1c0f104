"""``Signature``: all that is known of a node, but for its operands and its values.

Equal signatures are one object, so they compare and hash as quickly as addresses do.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from shadowref.core.layout import Layout

if TYPE_CHECKING:
    from shadowref.core.exp import Exp

#: When there are this many, those that no node or program uses are forgotten.
_limit = _MAX_SIGNATURES = 2**14
_known: dict[tuple[Any, ...], Signature] = {}


class Signature:
    """Stands for one class, shape, dtype, device and set of parameters."""

    __slots__ = (
        "__weakref__",
        "_text",
        "end",
        "is_dense",
        "layout",
        "number_name",
        "start",
    )

    def __init__(self, layout: Layout | None, number_name: str | None) -> None:
        #: A tensor's layout. Other nodes have none.
        self.layout = layout
        #: The bytes that a tensor spans, counted from its first element.
        self.start, self.end = layout.reach() if layout else (0, 0)
        #: Whether its elements fill all of those bytes.
        self.is_dense = layout is not None and layout.is_dense()
        #: The attribute that holds the node's number, if it has one.
        self.number_name = number_name
        self._text = ""

    def text(self) -> str:
        """Spell out a tensor's layout."""
        self._text = self._text or repr(self.layout)
        return self._text


def _remember(parts: tuple[Any, ...], signature: Signature) -> Signature:
    global _limit
    if len(_known) >= _limit:
        in_use = WeakValueDictionary(_known.copy())
        _known.clear()
        _known.update(in_use.items())
        _limit = max(_MAX_SIGNATURES, 2 * len(_known))
    return _known.setdefault(parts, signature)


def of_layout(parts: tuple[Any, ...]) -> Signature:
    """Return the signature of the tensors whose ``Layout`` has these fields."""
    return _known.get(parts) or _remember(parts, Signature(Layout(*parts), None))


def of_node(node: Exp) -> Signature:
    """Return the signature of anything but a tensor."""
    parts: tuple[Any, ...] = (type(node), node.shape, node.dtype, node._device)
    parts += (node._is_a_gradient,)
    if not node._is_built_in:  # it has no fast path, and so never gets a program
        return _known.get(parts) or _remember(parts, Signature(None, None))
    parts += node._operand_names  # which shows the optional ones that are there
    parts += tuple([getattr(node, name) for name in node._parameter_names])
    return _known.get(parts) or _remember(parts, Signature(None, node._number_name))
