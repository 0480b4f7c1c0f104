"""Shortcuts for the commonest maps, on which Python's own overhead would dominate.

`build_map` makes the very node that `F` makes, and `run_small` runs the very loops
that `fast.pyx` would. Each takes only the plain case: float operands of one shape and
dtype, and Python numbers. Anything else goes the general way, which has all the checks.
"""
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs
from libc.stdlib cimport free, malloc

from shadowref.backends.cpu.elementwise cimport Function, Loop
from shadowref.backends.cpu.numbers cimport idx, magnitude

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
    MAX_BLOCKS = 64     # beyond this, planning and waking threads pay for themselves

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
cdef set BINARY = {op for op in LOOPS if op.arity == 2}
cdef dict BINARY_ATTRIBUTES = dict.fromkeys((
    "op", "shape", "size", "dtype", "_step", "_casts", "_operands", "_device",
    "lhs", "rhs",
))


cdef object instance(cls, dict attributes):
    node = new(cls)
    PyObject_GenericSetAttr(node, "__dict__", attributes)
    return node


cdef object scalar(value, dtype, bint is_weak):
    return instance(ScalarExp, {
        "scalar": value, "is_weak": is_weak, "shape": (), "size": 1, "dtype": dtype
    })


cdef object weak(number):
    return scalar(number, DOUBLE if type(number) is float else INT, True)


cdef object settled(number, dtype):
    return scalar(dtype.type(number), dtype, False)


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
    if dtype is None or op not in LOOPS or op in BINARY:
        return F(op, *operands)
    (a,) = operands
    return instance(UnaryMapExp, {
        "op": op, "shape": a.shape, "size": a.size, "dtype": dtype, "_step": op,
        "_casts": (dtype,), "_operands": operands, "_device": a._device, "src": a,
    })


# Where a node's elements are: one scalar, a slot of one block, or a tensor's memory.
cdef struct Place:
    char* first
    idx step        # bytes from one element to the next
    bint moves      # on from block to block

cdef struct Step:
    Function function
    void* extra
    idx arity
    Place places[3]     # the operands, then the result

cdef struct Program:
    Step steps[MAX_NODES]
    idx length, size, itemsize, block
    int type_number
    char* out
    char* slots     # room for one block for each node
    idx slots_used


cdef char* elements_of(tensor, const Program* program) except? NULL:
    """Return a tensor's memory, if the loops can use it as it lies."""
    array = tensor._data
    if not (cnp.PyArray_Check(array) and cnp.PyArray_ISCARRAY_RO(array)):
        return NULL
    if cnp.PyArray_TYPE(array) != program.type_number:
        return NULL
    fits = cnp.PyArray_SIZE(array) == program.size
    return <char*>cnp.PyArray_DATA(array) if fits else NULL


cdef bint add_steps(node, dtype, Program* program, Place* place) except -1:
    """Add the steps that compute a node and set its place, or give up."""
    cls = type(node)
    if cls is Tensor:
        place[0] = Place(elements_of(node, program), program.itemsize, True)
        return place.first != NULL and not is_shifted_output(place.first, program)
    if node.dtype is not dtype or program.slots_used == MAX_NODES:
        return False
    cdef char* slot = program.slots + (
        program.slots_used * program.block * program.itemsize
    )
    program.slots_used += 1
    if cls is ScalarExp and not node.is_weak:
        place[0] = Place(slot, 0, False)
        if dtype is FLOAT:
            (<float*>slot)[0] = node.scalar
        else:
            (<double*>slot)[0] = node.scalar
        return True
    loops = LOOPS.get(node._step) if cls is BinaryMapExp or cls is UnaryMapExp else None
    if loops is None or <idx>node.size != program.size:
        return False
    cdef Loop loop = (<list>loops)[<bint>(dtype is DOUBLE)]
    cdef Step step
    step.function, step.extra, step.arity = loop.function, loop.extra, 0
    for operand in <tuple>node._operands:
        if not add_steps(operand, dtype, program, &step.places[step.arity]):
            return False
        step.arity += 1
    place[0] = step.places[step.arity] = Place(slot, program.itemsize, False)
    program.steps[program.length] = step
    program.length += 1
    return True


cdef bint is_shifted_output(char* first, const Program* program) noexcept:
    """Tell whether writing one block could change what a later one reads here."""
    cdef idx apart = <size_t>first - <size_t>program.out
    return 0 < magnitude(apart) < program.size * program.itemsize


cdef void run_steps(Program* program) noexcept nogil:
    cdef char* arrays[3]
    cdef idx strides[3]
    cdef idx i, k, count, done = 0
    cdef Step* step = &program.steps[program.length - 1]
    step.places[step.arity] = Place(program.out, program.itemsize, True)
    while done < program.size:
        count = min(program.block, program.size - done)
        for i in range(program.length):
            step = &program.steps[i]
            for k in range(step.arity + 1):
                strides[k] = step.places[k].step
                arrays[k] = step.places[k].first
                arrays[k] += step.places[k].moves * done * strides[k]
            step.function(arrays, &count, strides, step.extra)
        done += count


cdef bint run_tree(node, dtype, target) except -1:
    """Evaluate a tree into `target`, or give up and write nothing."""
    cdef Program program
    cdef Place result
    program.length = program.slots_used = 0
    program.size, program.itemsize = node.size, 4 if dtype is FLOAT else 8
    program.type_number = cnp.NPY_FLOAT if dtype is FLOAT else cnp.NPY_DOUBLE
    program.block = min(<idx>sizes.block, program.size)
    program.out = elements_of(target, &program)
    if program.out == NULL:
        return False
    program.slots = <char*>malloc(MAX_NODES * program.block * program.itemsize)
    try:
        if program.slots == NULL or not add_steps(node, dtype, &program, &result):
            return False
        if program.size == program.block:  # too brief to be worth releasing the GIL
            run_steps(&program)
        else:
            with nogil:
                run_steps(&program)
        return True
    finally:
        free(program.slots)


def run_small(node, target, backend):
    """Evaluate a small tree of maps into `target`, or into a new tensor if it is None.

    Return that tensor, or None if the general way must be taken.
    """
    dtype = node.dtype
    if type(node) is not BinaryMapExp and type(node) is not UnaryMapExp:
        return None
    if (dtype is not FLOAT and dtype is not DOUBLE) or node._device != "cpu":
        return None
    if not 0 < node.size <= MAX_BLOCKS * <idx>sizes.block or in_an_op():
        return None
    name = chosen_backend() if backend is None else backend
    if name is not None and name != "cython":
        return None
    if target is None:
        target = instance(Tensor, {
            "_data": empty(node.shape, dtype), "_device": "cpu", "dtype": dtype,
            "shape": node.shape, "size": node.size,
        })
    return target if run_tree(node, dtype, target) else None
