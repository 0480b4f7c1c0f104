"""Random floats and dropout, as maps over random bits."""

import math

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, DType, Exp, Operand, Shape, dtypes, ops
from shadowref.core.call import in_dtype
from shadowref.expr.maps.random.reference import bits, checked_seed
from shadowref.expr.maps.scalar.reference import ScalarExp

_BITS = 32


def _float_dtype(call: Call, dtype: DTypeLike) -> DType:
    found = dtypes.supported(dtype, call.function)
    if not dtypes.is_float(found):
        raise call.dtype_error(f"dtype must be a float, not {found}")
    return found


def uniform(seed: Operand, shape: int | Shape, dtype: DTypeLike = "float32") -> Exp:
    """Draw numbers evenly from 0 up to, but never reaching, 1.

    Each is as many of the upper :func:`bits` as ``dtype`` holds exactly. In float32
    that is ``(bits >> 8) * 2**-24``.

    Parameters
    ----------
    seed, shape
        As for :func:`bits`.
    dtype : dtype

    Examples
    --------
    >>> sr.random.uniform(0, 2).numpy().round(2)
    array([0.4 , 0.97], dtype=float32)
    """
    call = Call("random.uniform")
    element = _float_dtype(call, dtype)
    kept = min(dtypes.float_format(element).bits, _BITS)
    whole = bits(checked_seed(call, seed), call.shape("shape", shape)) >> (_BITS - kept)
    return whole.astype(element) * 2.0**-kept


def normal(seed: Operand, shape: int | Shape, dtype: DTypeLike = "float32") -> Exp:
    r"""Draw numbers with a mean of 0 and a variance of 1, by the Box-Muller transform.

    .. math:: out[i] = \sqrt{-2 \log(1 - u[2 i])} \; \cos(2 \pi \, u[2 i + 1])

    ``u`` is :func:`uniform`, in float32 unless ``dtype`` is float64.

    Parameters
    ----------
    seed, shape
        As for :func:`bits`.
    dtype : dtype

    Examples
    --------
    >>> round(float(sr.random.normal(0, 10_000).std()), 1)
    1.0
    """
    call = Call("random.normal")
    element, shape = _float_dtype(call, dtype), call.shape("shape", shape)
    u = uniform(
        checked_seed(call, seed), (math.prod(shape), 2), dtypes.accumulator(element)
    )
    radius = ops.sqrt(-2 * ops.log(1 - u[:, 0]))
    return in_dtype(radius * ops.cos(2 * math.pi * u[:, 1]), element).reshape(shape)


def dropout(src: Operand, p: float, seed: Operand) -> Exp:
    r"""Set a share ``p`` of the elements to 0, and scale the rest to keep the mean.

    .. math:: out[i] = src[i] / (1 - p) \text{ if } uniform[i] \ge p \text{, else } 0

    The mask is never stored. The gradient draws it again.

    Parameters
    ----------
    src : Exp or array_like of floats
    p : float
        From 0 to 1.
    seed : int, or an integer Exp or array of one element
        As for :func:`random.bits`. Use another for each layer and each step.

    Returns
    -------
    Exp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.dropout(np.ones(6), 0.5, seed=0).numpy()
    array([0., 2., 0., 2., 2., 0.])
    """
    call = Call("dropout")
    source, key = call.floats("src", call.operand("src", src)), checked_seed(call, seed)
    p = call.input("p", p, np.dtype(np.float64))
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p={p} must be from 0 to 1")
    if p == 0:
        return ops.identity(source)
    working = in_dtype(source, dtypes.accumulator(source.dtype))
    kept = ScalarExp(1 - p if p < 1 else 1, working.dtype)
    kept._set(_is_a_complement=True)
    scaled = working / kept
    return in_dtype(ops.where(uniform(key, source.shape) >= p, scaled, 0), source.dtype)
