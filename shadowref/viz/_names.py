"""What pictures call tensors, and how they write numbers."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from shadowref.core import Exp, Scalar, Tensor
from shadowref.viz.explanation import letter


def checked_names(function: str, names: Mapping[Any, str] | None) -> dict[Exp, str]:
    """Check the ``names`` argument. It may name tensors that this picture lacks."""
    if names is None:
        return {}
    if not isinstance(names, Mapping) or not all(
        isinstance(key, Exp) and isinstance(name, str) for key, name in names.items()
    ):
        raise TypeError(
            f"{function}: names must map each Tensor to a string, as in "
            f"names={{x: 'x'}}, but it is {names!r}"
        )
    return dict(names.items())


def name_tensors(
    root: Exp, tensors: Sequence[Tensor], given: Mapping[Exp, str]
) -> dict[Exp, str]:
    """Name each tensor: as given, else by the root's attribute, else by a letter."""
    held = {
        value: attribute
        for attribute, value in reversed(vars(root).items())
        if isinstance(value, Tensor) and not attribute.startswith("_")
    }
    taken = set(given.values())
    names = {t: name for t, name in held.items() if name not in taken} | dict(given)
    taken.update(names.values())
    for position, tensor in enumerate(tensors):
        if tensor not in names:
            letters = map(letter, count(position))
            names[tensor] = next(name for name in letters if name not in taken)
            taken.add(names[tensor])
    return names


def type_of(node: Exp) -> str:
    """Write a node's dtype and shape, as in ``float32[2, 3]``."""
    return f"{node.dtype}{list(node.shape)}"


def number(value: Scalar, digits: int = 3) -> str:
    """Write a value briefly. ``None`` is one that was not computed."""
    if value is None:
        return "?"
    if isinstance(value, np.bool_):
        return "T" if value else "F"
    if isinstance(value, np.integer):
        return str(value)
    if not math.isfinite(value):
        return str(float(value)).replace("nan", "NaN")
    if 10 ** (digits - 1) <= abs(float(value)) < 1e6:
        return f"{value:.0f}"
    return f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e")


def counted(how_many: int, noun: str) -> str:
    """Write ``1 pass`` or ``2 passes``."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{how_many:,} {noun}{plural * (how_many != 1)}"
