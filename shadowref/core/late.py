"""The one place where ``core`` reaches up.

Operators build nodes, which live in ``expr``, and evaluation and device memory need a
back end. Both import ``core``, so these names are looked up at their first use.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "DotExp": "shadowref.expr.dot.reference",
    "ScalarExp": "shadowref.expr.scalar.reference",
    "TransposeExp": "shadowref.expr.transpose.reference",
    "broadcast_to": "shadowref.expr.broadcast_with_axis.reference",
    "build_binary": "shadowref.expr.map.shortcuts",
    "build_map": "shadowref.expr.map.shortcuts",
    "run_small": "shadowref.expr.map.shortcuts",
    "flip": "shadowref.expr.flip.reference",
    "slice": "shadowref.expr.slice.reference",
    "reshape": "shadowref.expr.reshape.reference",
    "tcast": "shadowref.expr.typecast.reference",
    "transpose": "shadowref.expr.transpose.reference",
    "adopt": "shadowref.backends.cuda.runner",
    "device_empty": "shadowref.backends.cuda.runner",
    "download": "shadowref.backends.cuda.runner",
    "lend": "shadowref.backends.cuda.runner",
    "upload": "shadowref.backends.cuda.runner",
    "element": "shadowref.backends.reference.elements",
    "evaluate": "shadowref.backends.selection",
    "explain": "shadowref.viz.explanation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    globals()[name] = found = getattr(import_module(_HOMES[name]), name)
    return found
