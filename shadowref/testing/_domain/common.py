"""Dealing a spec's common configurations among the cases of a run."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shadowref.casekit import records
from shadowref.casekit.drawing.common import Configuration, is_extent
from shadowref.casekit.specs import Arguments, Spec

#: All have come up once this share of a run's cases is drawn, if the run is not short.
_EARLY_SHARE = 0.6
#: They make up at most this share of any stretch of cases.
_MOST_SHARE = 0.5


def deck(configurations: Sequence[Configuration], count: int) -> list[Configuration]:
    """Return what to draw from, for a run of ``count`` cases. Most items are empty."""
    size = max(_EARLY_SHARE * count, len(configurations) / _MOST_SHARE)
    blanks = round(size) - len(configurations) if configurations else 1
    return [*[{}] * blanks, *configurations]


def beside_pins(
    spec: Spec, pins: Arguments, given: Collection[str]
) -> list[Configuration]:
    """List what the user's pins leave of each configuration. ``given`` names those."""
    if not spec.is_custom and {*spec.operands, *records.RECORDS}.intersection(given):
        return []
    found: list[Configuration] = []
    for whole in spec.common:
        own = whole.keys() & set(given) - {"ndim"}
        # Half of one window and half of another might be no valid window.
        agrees = all(_is_same(pins.get(key), whole[key]) for key in own)
        kept = {key: x for key, x in whole.items() if agrees or is_extent(key)}
        found += [kept] * (kept not in found)
    return found


def _is_same(pin: Any, value: Any) -> bool:
    return bool(np.all(np.asarray(getattr(pin, "name", pin), object) == value))
