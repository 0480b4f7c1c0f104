"""The maps that a product's kernel can do itself, while its sums are in registers.

They are a few additions, subtractions and multiplications by arrays, and then a clip.
That covers a bias, a batch norm, a residual connection and a ReLU. Each step rounds as
its map would. Scaling the weights by a batch norm beforehand would be no faster, and
they might overflow.
"""
from shadowref.backends.cpu.loops.tiles cimport ADD, MULTIPLY, SUBTRACT
from shadowref.backends.cpu.plans.view cimport Leaf

import numpy as np

from shadowref.backends.cpu.loops.arithmetic import affine_loop_for, loop_for
from shadowref.backends.cpu.plans.elementwise import Map
from shadowref.backends.cpu.plans.remap import view_of
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops
from shadowref.core.dtypes import is_float


cdef class LastSteps:
    def __init__(self, steps, low, high):
        """Each step is an operation, and a matrix in memory."""
        cdef Leaf matrix
        self.low, self.high, self.count = low, high, len(steps)
        self.operands = [matrix for _, matrix in steps]
        for i, (operation, matrix) in enumerate(steps):
            self.plans[i] = <void*>matrix
            self.steps[i] = Step(operation, NULL, matrix.strides[0] // matrix.itemsize)

    cdef void ask(self, PanelProduct* p, idx row, idx column) noexcept nogil:
        """Have the kernel do them, on the block of the result that starts here."""
        cdef idx i
        p.step_count = self.count
        for i in range(self.count):
            p.steps[i] = self.steps[i]
            p.steps[i].values = (<Leaf>self.plans[i]).first() + (
                row * self.steps[i].row_step + column
            ) * (<Leaf>self.plans[i]).itemsize
        if self.low is not None:
            p.low, p.high = self.low.first(), self.high.first()


def last_steps(Plan epilogue, Plan sums, Leaf out, columns):
    """Return the `LastSteps` that equal an epilogue over `sums`, or else None."""
    if epilogue is sums or not out.is_dense:
        return None
    if not is_float(sums.dtype) or epilogue.dtype != sums.dtype:
        return None
    plan, low, high = unclipped(epilogue)
    steps = steps_to(plan, sums, (sums.size // columns, columns), MAX_STEPS)
    return None if steps is None else LastSteps(steps, low, high)


def is_map_of(Plan plan, op, arity=2):
    return type(plan) is Map and plan.loop is loop_for(op, (plan.dtype,) * (arity + 1))


def is_limit(Plan plan):
    return isinstance(plan, Leaf) and plan.repeats == plan.size


def unclipped(Plan plan):
    """Return what a plan clips, and its two limits. They are None if it does not."""
    rest, high = plan, constant(np.inf, plan.dtype, 1)
    if is_map_of(rest, ops.minimum) and is_limit(rest.operands[1]):
        rest, high = rest.operands
    if is_map_of(rest, ops.maximum) and is_limit(rest.operands[1]):
        return (*rest.operands, high)
    if is_map_of(rest, ops.relu, 1):
        return rest.operands[0], constant(0, plan.dtype, 1), high
    return plan, None, None


def readings(Plan plan):
    """Yield each way to see a map as some steps that follow another plan."""
    if type(plan) is Map and plan.loop is affine_loop_for(plan.dtype):
        first, *others = plan.operands
        yield first, list(zip((SUBTRACT, MULTIPLY, ADD), others))
    for op, operation in (ops.plus, ADD), (ops.minus, SUBTRACT), (ops.mul, MULTIPLY):
        if is_map_of(plan, op):
            left, right = plan.operands
            yield left, [(operation, right)]
            if operation != SUBTRACT:
                yield right, [(operation, left)]


def steps_to(Plan plan, Plan sums, shape, room):
    if plan is sums:
        return []
    for first, last in readings(plan):
        matrices = [(operation, in_rows(one, shape)) for operation, one in last]
        if len(last) <= room and all([matrix for _, matrix in matrices]):
            earlier = steps_to(first, sums, shape, room - len(last))
            return None if earlier is None else earlier + matrices
    return None


def in_rows(Plan plan, shape):
    """See a plan as a matrix whose rows each lie together in memory, or as None."""
    view = view_of(plan, shape)
    if not isinstance(view, Leaf) or (<Leaf>view).swapped or not (<Leaf>view).aligned:
        return None
    is_dense = view.strides[1] == plan.itemsize and view.strides[0] % plan.itemsize == 0
    return view if is_dense else None
