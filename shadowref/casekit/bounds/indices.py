"""Reading an operand that holds indices."""

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded


def positions(index: Bounded, limit: int, lowest: int = 0) -> Array:
    """Return an index operand as integers, refusing those that evaluation would."""
    whole = index.value.astype(np.int64)
    bad = (whole != index.value) | (whole < lowest) | (whole >= limit)
    if bad.any():
        raise IndexError(f"{index.value[bad][0]} is not an index below {limit}")
    return whole


def hot(index: Bounded, columns: int) -> Array:
    """Mark, in each row, the column that ``index`` names."""
    return np.asarray(positions(index, columns)[..., None] == np.arange(columns))
