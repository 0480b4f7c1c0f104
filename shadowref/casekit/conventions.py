"""Misreadings that several functions share, for their specs to list."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shadowref.casekit.specs import Case, Convention, rebuilt
from shadowref.core import dtypes, ops
from shadowref.core.dtypes import is_float

_MIX_UPS = {
    "y and x are swapped in": (1, 0),
    "it uses y for x as well in": (0, 0),
    "it uses x for y as well in": (1, 1),
}


def mixed_up(*names: str) -> Callable[[Case], Iterator[Convention]]:
    """Return the conventions that confuse y and x in the pairs ``names``."""

    def conventions(case: Case) -> Iterator[Convention]:
        given = case.arguments
        pairs = {k: given[k] for k in names if np.shape(given.get(k, 0)) == (2,)}
        groups = [[name] for name in pairs] + [list(pairs)] * (len(pairs) > 1)
        # It may have sized its output by the same slip.
        resized = {k: case.spec.defaults[k] for k in case.spec.refitted if k in given}
        for words, (y, x) in _MIX_UPS.items():
            for group in groups:
                mixed = {name: (pairs[name][y], pairs[name][x]) for name in group}
                cause = f"{words} {' and '.join(group)}"
                yield cause, partial(rebuilt, case, **mixed)
                if resized:
                    yield cause, partial(rebuilt, case, **mixed, **resized)

    return conventions


def wrong_starts(case: Case, reducer: str | None = None) -> Iterator[Convention]:
    """Yield what a maximum or minimum gives if it starts from the wrong value."""
    reducer = reducer or str(case.arguments["reducer"])
    if reducer not in ("maximum", "minimum"):
        return
    right, clamp = case.expression, ops.BUILT_IN[reducer]
    yield f"its {reducer} starts from 0", partial(clamp, right, right.dtype.type(0))
    if is_float(right.dtype):
        limit, sign = ("lowest", -1) if reducer == "maximum" else ("highest", 1)
        start = sign * dtypes.normal_range(right.dtype)[1]
        cause = f"its {reducer} starts from the {limit} finite number"
        yield cause, partial(clamp, right, start)
