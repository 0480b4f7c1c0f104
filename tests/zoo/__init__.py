"""Kernels with which ``check`` itself is checked: subtly wrong ones, and right ones.

Each is plain NumPy, with the pins that its author would give. When ``check``
misjudges one, mend the generator or the bound in general terms. Do not teach it the
kernel's inputs, and do not make the fault cruder.
"""

from zoo import (
    attention,
    blind_quantized,
    blind_rows,
    blind_selecting,
    blind_windows,
    indexing,
    layers,
    maps,
    moves,
    norms,
    pools,
    products,
    quantized,
    reductions,
    selecting,
)
from zoo.kernel import RIGHT, WRONG, Kernel

__all__ = [
    "RIGHT",
    "WRONG",
    "Kernel",
    "attention",
    "blind_quantized",
    "blind_rows",
    "blind_selecting",
    "blind_windows",
    "indexing",
    "layers",
    "maps",
    "moves",
    "norms",
    "pools",
    "products",
    "quantized",
    "reductions",
    "selecting",
]
