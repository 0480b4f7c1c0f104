"""Which C type a kernel works in."""

from typing import Any

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.core import DType
from shadowref.core.dtypes import NUMPY_DTYPES, accumulator, is_float

_C_NAMES = {dtype: f"{dtype}_t" for dtype in NUMPY_DTYPES if dtype.kind in "iu"} | {
    np.dtype(bool): "uint8_t",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
}


def specialised(function: Any, dtype: DType) -> Any:
    """Pick the copy of a fused-type Cython function that was compiled for ``dtype``."""
    return function.__signatures__[_C_NAMES[dtype]]


def longest_narrow_sum() -> int:
    """Return the most floats that are added one after another in float32."""
    return 4 * sizes.run_length()


def sum_dtype(dtype: DType, terms: int) -> DType:
    """Return a dtype in which ``terms`` elements can be added one after another."""
    if is_float(dtype) and terms > longest_narrow_sum():
        return np.dtype(np.float64)
    return accumulator(dtype)
