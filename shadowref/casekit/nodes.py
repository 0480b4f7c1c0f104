"""What reports ask about a node. A ``cases.py`` registers its own class's answers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import singledispatch
from typing import TypeAlias

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import Exp, Index, Number, Windows

#: The elements of a node's operands.
Values: TypeAlias = Mapping[Exp, Array]


@singledispatch
def situations_of(node: object) -> Iterator[str]:
    """Name what is notable about a node, so that a report can say what it reached."""
    return iter(())


@singledispatch
def terms_of(node: object, values: Values, index: Index) -> tuple[Array, Number] | None:
    """Return the terms of one element in order, and their scale, if it is a sum."""
    return None


def window_situations(axes: Sequence[Windows]) -> Iterator[str]:
    """Name what is notable about these windows."""
    if len({along.size for along in axes}) > 1:
        yield "non-square windows"
    if math.prod(min(along.size, along.extent) for along in axes) > 64:
        yield "windows of over 64 elements"
    for along in axes:
        extent, _, stride, before, number, dilation = along
        size = along.span
        notable = {
            "dilated windows": dilation > 1 and size > 1,
            "overlapping windows": number > 1 and stride < size,
            "gaps between windows": number > 1 and stride > size,
            "clipped windows": before or (number - 1) * stride - before + size > extent,
        }
        yield from (name for name, present in notable.items() if present)


@singledispatch
def gradient_slips(node: object) -> Iterator[tuple[str, Callable[[], Exp]]]:
    """Yield mistakes in a backward kernel, each with what then stands for ``node``.

    The node may be one of the forward pass, or of its gradient.
    """
    return iter(())


@singledispatch
def slips_of(node: object) -> Iterator[tuple[str, Callable[[], Exp]]]:
    """Yield mistakes in computing ``node``, each with what then stands for it.

    Unlike a spec's conventions, they are tried in every formula that has the node.
    """
    return iter(())


@singledispatch
def is_statistic(node: object) -> bool:
    """Tell whether a node sums up a whole row, as a mean or a maximum does."""
    return False


@singledispatch
def at_its_kink(node: object) -> tuple[Exp, Exp] | None:
    """Return a test in a gradient, and a form of it that is close only at the kink."""
    return None
