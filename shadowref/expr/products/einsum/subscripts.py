"""Reading the subscripts of ``einsum``."""

import functools
import re
from collections import Counter
from typing import NamedTuple

from shadowref.core import Call, Shape

_CALL = Call("einsum")
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
#: The axes under an ellipsis get labels from here on, which no subscript can have.
_FIRST_UNNAMED = 0x100


class Subscripts(NamedTuple):
    """A *label*, which is one character, for each axis."""

    inputs: tuple[str, ...]
    output: str
    #: Every label with its extent. An operand may have 1 in its place.
    extents: tuple[tuple[str, int], ...]


@functools.lru_cache(maxsize=2**10)
def parsed(subscripts: str, shapes: tuple[Shape, ...]) -> Subscripts:
    """Check some subscripts against the operands' shapes."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise _CALL.error(
            f"{subscripts!r} has {len(terms)} operands, but {len(shapes)} were given"
        )
    inputs = tuple(map(_labels, terms, shapes))
    extents = _extents(inputs, shapes)
    unnamed = "".join(sorted((x for x in extents if not x.isascii()), reverse=True))
    counts = Counter("".join(inputs))
    once = "".join(sorted(x for x in counts if counts[x] == 1 and x.isascii()))
    output = _output(right, unnamed, extents) if arrow else unnamed + once
    return Subscripts(inputs, output, tuple(extents.items()))


def _parts(term: str) -> tuple[str, ...]:
    if (found := _TERM.fullmatch(term)) is None:
        raise _CALL.error(
            f"the subscript {term!r} may have only letters, and one '...'"
        )
    return found.groups("")


def _labels(term: str, shape: Shape) -> str:
    before, ellipsis, after = _parts(term)
    spare = len(shape) - len(before) - len(after)
    if spare < 0 or (spare and not ellipsis):
        raise _CALL.error(f"the subscript {term!r} does not fit the shape {shape}")
    return before + "".join(chr(_FIRST_UNNAMED + n) for n in range(spare))[::-1] + after


def _extents(inputs: tuple[str, ...], shapes: tuple[Shape, ...]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, extent in zip(labels, shape, strict=True):
            known = extents.setdefault(label, extent)
            is_diagonal = extent != shape[labels.index(label)]
            if is_diagonal or (extent != known and 1 not in (extent, known)):
                name = label if label.isascii() else "..."
                raise _CALL.error(
                    f"the subscript {name!r} stands for unequal extents in the shapes "
                    f"{shapes}"
                )
            extents[label] = extent if known == 1 else known
    return extents


def _output(term: str, unnamed: str, extents: dict[str, int]) -> str:
    before, ellipsis, after = _parts(term)
    if unnamed and not ellipsis:
        raise _CALL.error(f"the output's subscript {term!r} needs the operands' '...'")
    for label in before + after:
        if label not in extents:
            raise _CALL.error(f"the output's subscript {label!r} is in no operand's")
        if term.count(label) > 1:
            raise _CALL.error(f"the output has the subscript {label!r} twice")
    return before + unnamed + after
