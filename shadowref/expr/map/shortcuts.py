"""``small.pyx``'s functions, or their plain equivalents in an unbuilt checkout."""

from importlib import import_module
from typing import Any

from shadowref.expr.map.reference import F


def _decline(node: Any, target: Any, backend: str | None) -> None:
    """Leave it to the general way, which says what is missing."""


try:
    _small = import_module("shadowref.expr.map.small")
except ImportError:
    build_binary, build_map, run_small = F, F, _decline
else:
    build_binary, build_map = _small.build_binary, _small.build_map
    run_small = _small.run_small
