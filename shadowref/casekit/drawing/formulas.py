"""Extents that are written in terms of named ones, such as ``K/32`` or ``S+1``."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

#: A number, or the name of an extent.
Term: TypeAlias = int | str
_TERM = r"(?:[^\W\d]\w*|\d+)"
_FORMULA = re.compile(rf"({_TERM}(?:\*{_TERM})*)(?://?({_TERM}))?([-+]\d+)?")


@dataclass(frozen=True)
class Formula:
    """The product of ``factors``, over ``divisor`` and rounded up, plus ``offset``."""

    text: str
    factors: tuple[Term, ...]
    divisor: Term
    offset: int

    def __repr__(self) -> str:
        return repr(self.text)

    @property
    def names(self) -> list[str]:
        """The named extents in it."""
        return [term for term in (*self.factors, self.divisor) if isinstance(term, str)]

    def value(self, extent_of: Callable[[str], int]) -> int:
        """Work it out."""
        *factors, divisor = (
            extent_of(term) if isinstance(term, str) else term
            for term in (*self.factors, self.divisor)
        )
        return -(-math.prod(factors) // max(divisor, 1)) + self.offset


Axis: TypeAlias = Term | Formula


def parsed_axis(function: str, text: str) -> Axis:
    """Read a number, a name or a formula."""
    found = _FORMULA.fullmatch(text.replace(" ", ""))
    if found is None or not int(found[2] if (found[2] or "").isdecimal() else 1):
        raise ValueError(
            f"{function}: {text!r} is neither an extent nor a name, nor a formula such "
            "as G*16, K/32 or S+1"
        )
    product, divisor, offset = found.groups()
    factors = tuple(map(_term, product.split("*")))
    if len(factors) == 1 and not divisor and not offset:
        return factors[0]
    return Formula(text, factors, _term(divisor or "1"), int(offset or 0))


def _term(word: str) -> Term:
    return int(word) if word.isdecimal() else word


def names_in(axis: Axis) -> list[str]:
    """List the named extents that an axis depends on."""
    if isinstance(axis, Formula):
        return axis.names
    return [axis] if isinstance(axis, str) else []


def extent_of(axis: Axis, named: Callable[[str], int]) -> int:
    """Work out an axis's extent from the named ones."""
    if isinstance(axis, Formula):
        return axis.value(named)
    return named(axis) if isinstance(axis, str) else axis
