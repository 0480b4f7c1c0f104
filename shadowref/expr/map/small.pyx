"""Evaluating small trees of float maps, for which planning would be most of the work.

This runs the very loops that `fast.pyx` would, on one thread. It takes only contiguous
operands of one size and dtype, and leaves anything else to the general way.
"""
cimport numpy as cnp
from libc.stdlib cimport free, malloc

from shadowref.backends.cpu.elementwise cimport Function, Loop
from shadowref.backends.cpu.numbers cimport idx, magnitude
from shadowref.expr.map.instance cimport instance

import numpy as np

from shadowref.backends import selection
from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.arithmetic import loop_for
from shadowref.core import Tensor, ops
from shadowref.expr.map.reference import BinaryMapExp, UnaryMapExp
from shadowref.expr.scalar.reference import ScalarExp

cnp.import_array()

cdef enum:
    MAX_NODES = 16
    MAX_BLOCKS = 64     # beyond this, planning and waking threads pay for themselves

cdef object FLOAT = np.dtype(np.float32), DOUBLE = np.dtype(np.float64)
cdef object empty = np.empty
cdef object chosen_backend = selection._chosen.get, in_an_op = ops._being_written.get

# The ops that keep a float's dtype, and the loops of each for float32 and float64.
PLAIN_OPS = [
    op for op in ops.BUILT_IN.values()
    if isinstance(op, ops.Primitive) and op.arity < 3
    and op not in (*ops.COMPARISONS, ops.identity, ops.right, ops.power)
]
cdef dict LOOPS = {
    op: [loop_for(op, (dtype,) * (op.arity + 1)) for dtype in (FLOAT, DOUBLE)]
    for op in PLAIN_OPS
}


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
