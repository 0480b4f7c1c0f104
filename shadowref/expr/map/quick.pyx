"""Building the commonest maps, on which Python's own overhead would dominate.

These make the very nodes that `F` makes, but only in the plain case: float operands of
one shape and dtype, and Python numbers. Anything else goes to `F` and its checks.
"""
from libc.math cimport fabs

from shadowref.expr.map.instance cimport instance

import numpy as np

from shadowref.core import Exp
from shadowref.expr.map.reference import BinaryMapExp, F, UnaryMapExp
from shadowref.expr.map.small import PLAIN_OPS
from shadowref.expr.scalar.reference import ScalarExp

cdef object FLOAT = np.dtype(np.float32), DOUBLE = np.dtype(np.float64)
cdef object INT = np.dtype(int)
cdef set UNARY = {op for op in PLAIN_OPS if op.arity == 1}
cdef set BINARY = {op for op in PLAIN_OPS if op.arity == 2}
cdef dict BINARY_ATTRIBUTES = dict.fromkeys((
    "op", "shape", "size", "dtype", "_step", "_casts", "_operands", "_device",
    "lhs", "rhs",
))


cdef object weak(number):
    return instance(ScalarExp, {
        "scalar": number, "is_weak": True, "shape": (), "size": 1,
        "dtype": DOUBLE if type(number) is float else INT,
    })


cdef object settled(number, dtype):
    return instance(ScalarExp, {
        "scalar": dtype.type(number), "is_weak": False, "shape": (), "size": 1,
        "dtype": dtype, "_written": number,
    })


cdef bint is_number(value) except -1:
    """Tell whether this is a Python number that any float holds."""
    if type(value) is float:
        return fabs(<double>value) < 1e38
    return type(value) is int and -1_000_000 < value < 1_000_000


cdef object float_dtype(value):
    """Return the dtype of a float32 or float64 expression that is no scalar."""
    if type(value) is ScalarExp or not isinstance(value, Exp):
        return None
    dtype = value.dtype
    return dtype if dtype is FLOAT or dtype is DOUBLE else None


cdef object binary(op, like, dtype, lhs, rhs, tuple operands):
    cdef dict state = BINARY_ATTRIBUTES.copy()  # a new one would grow twice
    state["op"] = state["_step"] = op
    state["shape"], state["size"], state["dtype"] = like.shape, like.size, dtype
    state["_casts"], state["_device"] = (dtype, dtype), like._device
    state["lhs"], state["rhs"], state["_operands"] = lhs, rhs, operands
    return instance(BinaryMapExp, state)


def build_binary(op, a, b):
    """Return ``F(op, a, b)``."""
    if op not in BINARY:
        return F(op, a, b)
    a_dtype, b_dtype = float_dtype(a), float_dtype(b)
    if a_dtype is not None and a_dtype is b_dtype:
        if a.shape == b.shape and a._device == b._device:
            return binary(op, a, a_dtype, a, b, (a, b))
    elif a_dtype is not None and is_number(b):
        return binary(op, a, a_dtype, a, weak(b), (a, settled(b, a_dtype)))
    elif b_dtype is not None and is_number(a):
        return binary(op, b, b_dtype, weak(a), b, (settled(a, b_dtype), b))
    return F(op, a, b)


def build_map(op, *operands):
    """Return ``F(op, *operands)``."""
    if len(operands) == 2:
        return build_binary(op, *operands)
    dtype = float_dtype(operands[0]) if len(operands) == 1 else None
    if dtype is None or op not in UNARY:
        return F(op, *operands)
    (a,) = operands
    return instance(UnaryMapExp, {
        "op": op, "shape": a.shape, "size": a.size, "dtype": dtype, "_step": op,
        "_casts": (dtype,), "_operands": operands, "_device": a._device, "src": a,
    })
