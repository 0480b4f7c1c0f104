"""The elements of drawn arrays, in the formats of 8 and 4 bits."""

import math
from functools import cache

import numpy as np
from numpy.random import Generator

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.options import Options
from shadowref.core import DType, Shape
from shadowref.core.dtypes import FOUR_BITS

KINDS = "small", "every code", "every code", "every code", "bell", "bell", "ends"


@cache
def every_code(dtype: DType) -> Array:
    """List a format's elements, in the order of their bits."""
    return np.arange(16 if dtype in FOUR_BITS else 256, dtype=np.uint8).view(dtype)


def allowed_codes(dtype: DType, options: Options) -> Array:
    """List those that the options allow, in the order of their values."""
    values = every_code(dtype).astype(np.float64)
    low, high = options.magnitude or (0, math.inf)
    is_allowed = np.isfinite(values) & (low <= abs(values)) & (abs(values) <= high)
    is_allowed |= np.isinf(values) & (options.values != "finite")
    is_allowed |= np.isnan(values) & (options.values == "any")
    return np.asarray(every_code(dtype)[is_allowed][np.argsort(values[is_allowed])])


def drawn_codes(kind: str, rng: Generator, shape: Shape, allowed: Array) -> Array:
    """Draw from ``allowed``. Most arrays are finite, or every long sum would be NaN."""
    values = allowed.astype(np.float64)
    is_finite, size = np.isfinite(values), math.prod(shape)
    pool = np.flatnonzero(is_finite if is_finite.any() else ~is_finite)
    if kind == "every code":
        pool = np.arange(len(values)) if rng.random() < 0.15 else pool
        places = rng.permutation(np.resize(rng.permutation(pool), size))
    elif kind == "ends":
        places = rng.choice(pool[[0, -1, len(pool) // 2]], size)
    elif kind == "small":  # whose sums are exact
        places = rng.choice(pool[np.argsort(abs(abs(values[pool]) - 1.6))[:4]], size)
    else:  # as quantised weights are
        low, high = values[pool[[0, -1]]]
        wanted = rng.normal((low + high) / 2, (high - low) / 7, size)
        places = pool[np.searchsorted(values[pool[:-1]], wanted)]
    return np.asarray(allowed[places].reshape(shape))
