"""The compiled shortcuts for maps, or plain equivalents in an unbuilt checkout."""

from importlib import import_module
from typing import Any

from shadowref.expr.map.reference import F


def _decline(node: Any, target: Any, backend: str | None) -> None:
    """Leave it to the general way, which says what is missing."""


try:
    _quick = import_module("shadowref.expr.map.quick")
    _small = import_module("shadowref.expr.map.small")
except ImportError:
    build_binary, build_map, run_small = F, F, _decline
else:
    build_binary, build_map = _quick.build_binary, _quick.build_map
    run_small = _small.run_small
