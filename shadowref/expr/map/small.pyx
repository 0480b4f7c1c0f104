"""Shortcuts for the commonest maps, on which Python's own overhead would dominate.

`build_map` makes the very node that `F` makes, and `run_small` runs the very loops
that `fast.pyx` would. Each takes only the plain case: float operands of one shape and
dtype, and Python numbers. Anything else goes the general way, which has all the checks.
"""
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memmove

from shadowref.backends.cpu.elementwise cimport Loop
from shadowref.backends.cpu.numbers cimport idx

import numpy as np

from shadowref.backends import selection
from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.arithmetic import loop_for
from shadowref.core import Exp, Tensor, ops
from shadowref.expr.map.reference import BinaryMapExp, F, UnaryMapExp
from shadowref.expr.scalar.reference import ScalarExp

cnp.import_array()

cdef enum:
    MAX_NODES = 16

cdef object FLOAT = np.dtype(np.float32), DOUBLE = np.dtype(np.float64)
cdef object INT = np.dtype(int), new = object.__new__, empty = np.empty
cdef object chosen_backend = selection._chosen.get, in_an_op = ops._being_written.get

# The ops that keep a float's dtype, each with its loops for float32 and float64.
cdef dict LOOPS = {
    op: [loop_for(op, (dtype,) * (op.arity + 1)) for dtype in (FLOAT, DOUBLE)]
    for op in ops.BUILT_IN.values()
    if isinstance(op, ops.Primitive) and op.arity < 3
    and op not in (*ops.COMPARISONS, ops.identity, ops.right, ops.power)
}
cdef dict BINARY_ATTRIBUTES = dict.fromkeys((
    "op", "shape", "size", "dtype", "_step", "_casts", "_operands", "_device",
    "lhs", "rhs",
))


cdef object instance(cls, dict attributes):
    node = new(cls)
    PyObject_GenericSetAttr(node, "__dict__", attributes)
    return node


cdef object scalar(value, dtype, bint weak):
    return instance(ScalarExp, {
        "scalar": value, "is_weak": weak, "shape": (), "size": 1, "dtype": dtype
    })


cdef bint is_number(value) except -1:
    """Tell whether this is a Python number that any float holds."""
    if type(value) is float:
        return fabs(<double>value) < 1e38
    return type(value) is int and -1_000_000 < value < 1_000_000


cdef bint is_floats(value) except -1:
    if type(value) is ScalarExp or not isinstance(value, Exp):
        return False
    dtype = value.dtype
    return dtype is FLOAT or dtype is DOUBLE


cdef object binary(op, like, lhs, rhs, left, right):
    dtype = like.dtype
    cdef dict state = BINARY_ATTRIBUTES.copy()  # a new one would grow twice
    state["op"] = state["_step"] = op
    state["shape"], state["size"], state["dtype"] = like.shape, like.size, dtype
    state["_casts"], state["_device"] = (dtype, dtype), like._device
    state["lhs"], state["rhs"], state["_operands"] = lhs, rhs, (left, right)
    return instance(BinaryMapExp, state)


def build_map(op, *operands):
    """Return ``F(op, *operands)``."""
    if op not in LOOPS or len(operands) != op.arity:
        return F(op, *operands)
    a, b = operands[0], operands[-1]
    cdef bint a_is_floats = is_floats(a), b_is_floats = is_floats(b)
    if len(operands) == 1 and a_is_floats:
        return instance(UnaryMapExp, {
            "op": op, "shape": a.shape, "size": a.size, "dtype": a.dtype, "_step": op,
            "_casts": (a.dtype,), "_operands": (a,), "_device": a._device, "src": a,
        })
    if a_is_floats and b_is_floats:
        if a.dtype is b.dtype and a.shape == b.shape and a._device == b._device:
            return binary(op, a, a, b, a, b)
    elif a_is_floats or b_is_floats:
        like, number = (a, b) if a_is_floats else (b, a)
        if is_number(number):
            dtype = like.dtype
            weak = scalar(number, DOUBLE if type(number) is float else INT, True)
            settled = scalar(dtype.type(number), dtype, False)
            if a_is_floats:
                return binary(op, a, a, weak, a, settled)
            return binary(op, b, weak, b, settled, b)
    return F(op, *operands)


cdef struct Workspace:
    char* slots     # room for one whole result for each node
    idx used, size, itemsize


cdef char* elements_of(tensor, dtype) except? NULL:
    """Return a host tensor's memory, if the loops can use it as it lies."""
    if type(tensor) is not Tensor or tensor._device != "cpu":
        return NULL
    cdef cnp.ndarray array = tensor._data
    if tensor.dtype is not dtype or not cnp.PyArray_ISCARRAY_RO(array):
        return NULL
    return <char*>cnp.PyArray_DATA(array)


cdef char* compute(node, dtype, Workspace* space, idx* step) except? NULL:
    """Return a node's elements and set their step, or give up and return NULL."""
    cls = type(node)
    step[0] = 0 if cls is ScalarExp else space.itemsize
    if node.dtype is not dtype or (step[0] and node.size != space.size):
        return NULL
    if cls is Tensor:
        return elements_of(node, dtype)
    if space.used == MAX_NODES:
        return NULL
    cdef char* out = space.slots + space.used * space.size * space.itemsize
    space.used += 1
    if cls is ScalarExp and not node.is_weak:
        if dtype is FLOAT:
            (<float*>out)[0] = node.scalar
        else:
            (<double*>out)[0] = node.scalar
        return out
    if (cls is not BinaryMapExp and cls is not UnaryMapExp) or node._step not in LOOPS:
        return NULL
    cdef char* arrays[3]
    cdef idx steps[3]
    cdef idx arity = 0
    for operand in <tuple>node._operands:
        arrays[arity] = compute(operand, dtype, space, &steps[arity])
        if arrays[arity] == NULL:
            return NULL
        arity += 1
    arrays[arity], steps[arity] = out, space.itemsize
    cdef Loop loop = LOOPS[node._step][dtype is DOUBLE]
    loop.function(arrays, &space.size, steps, loop.extra)
    return out


def run_small(node, target, backend):
    """Evaluate a small tree of maps into `target`, or into a new tensor if it is None.

    Return that tensor, or None if the general way must be taken. The result is
    complete before any of it is written, so the tree may read the target anyhow.
    """
    dtype = node.dtype
    if type(node) is not BinaryMapExp and type(node) is not UnaryMapExp:
        return None
    if (dtype is not FLOAT and dtype is not DOUBLE) or node._device != "cpu":
        return None
    cdef Workspace space = Workspace(NULL, 0, node.size, 4 if dtype is FLOAT else 8)
    if not 0 < space.size <= 4 * <idx>sizes.block or in_an_op():
        return None
    name = chosen_backend() if backend is None else backend
    if name is not None and name != "cython":
        return None
    cdef char* out = NULL if target is None else elements_of(target, dtype)
    if target is not None and out == NULL:
        return None
    cdef idx step
    cdef char* result
    space.slots = <char*>malloc(MAX_NODES * space.size * space.itemsize)
    try:
        result = compute(node, dtype, &space, &step) if space.slots != NULL else NULL
        if result == NULL:
            return None
        if target is None:
            array = empty(node.shape, dtype)
            out, target = <char*>cnp.PyArray_DATA(array), instance(Tensor, {
                "_data": array, "_device": "cpu", "dtype": dtype,
                "shape": node.shape, "size": node.size,
            })
        memmove(out, result, space.size * space.itemsize)
        return target
    finally:
        free(space.slots)
