"""Naming what is notable about a case, so that a report can say what it reached."""

from collections.abc import Iterator, Sequence

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.options import USUAL_EXTENT
from shadowref.casekit.nodes import situations_of
from shadowref.casekit.specs import Arguments
from shadowref.core import Exp
from shadowref.core.graph import postorder


def situations(arguments: Arguments, results: Sequence[Exp]) -> list[str]:
    """List the situations that one case has."""
    operands = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    found = {name for array in operands for name in _of_array(array)}
    nodes = [node for root in results for node in postorder(root)]
    return sorted(found.union(*map(situations_of, nodes)))


def _of_array(array: Array) -> Iterator[str]:
    yield array.dtype.name
    notable = {
        "empty": array.size == 0,
        "axis of extent 1": 1 in array.shape,
        "axis longer than 64": max(array.shape, default=0) > 64,
        f"axis longer than {USUAL_EXTENT}": max(array.shape, default=0) > USUAL_EXTENT,
        "not contiguous": not array.flags.c_contiguous,
        "ties": np.unique(array).size < array.size,
        "all negative": array.size and (array < 0).all(),
        "NaN": np.isnan(array).any(),
        "infinity": np.isinf(array).any(),
    }
    yield from (name for name, present in notable.items() if present)
