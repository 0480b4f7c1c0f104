"""Strided views of any plan's output, which is how layout expressions fuse."""
from shadowref.backends.cpu.loops.copies cimport Axis, LoopNest, copy_box
from shadowref.backends.cpu.loops.numbers cimport idx, magnitude
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.view cimport Leaf, View
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from math import prod

from shadowref.backends.cpu import sizes
from shadowref.core.indices import row_major_strides

cdef enum:
    # A call to the source costs about as much as computing this many elements.
    CALL_COST = 16
    # A run may hold this many elements for each one that is wanted.
    MAX_WASTE = 4


cdef class Remap(View):
    """A view of another plan's output. Strides are in elements.

    The source gives only consecutive elements, so this asks it for runs that cover
    the elements wanted, and picks those out.
    """
    cdef Plan source
    cdef idx capacity, staging

    def __init__(self, Plan source, tuple shape, tuple strides, idx offset):
        self.source = source
        self.capacity = max(2 * sizes.band(), min(source.granularity, sizes.panel()))
        self.staging = scratch_bytes(self.capacity, source.itemsize)
        self.setup(
            source.dtype, prod(shape), source.cost + 1, self.staging + source.scratch
        )
        self.lay_out(shape, strides, offset, 1)

    def restride(self, tuple shape, tuple strides, offset=0):
        """Return another view of the same plan, or the plan if that is the same."""
        cdef Remap view = Remap(self.source, shape, strides, self.offset + offset)
        in_order = view.layout.rank == 1 and view.layout.axes[0].src_step == 1
        return self.source if in_order and view.size == self.source.size else view

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef LoopNest box
        cdef idx offset, taken, done = 0
        while done < count:
            taken = self.next_box(start + done, count - done, &box, &offset)
            self.copy(&box, offset, buf + done * self.itemsize, scratch)
            done += taken
        return buf

    cdef void copy(
        self, LoopNest* box, idx offset, char* out, char* scratch
    ) noexcept nogil:
        if box.rank == 1 and box.axes[0].src_step == 1:
            self.source.read_into(offset, box.axes[0].extent, out, scratch)
        else:
            sort_by_source_step(box)
            self.gather(box.axes, box.rank, offset, out, scratch)

    cdef void gather(
        self, Axis* axes, int rank, idx offset, char* out, char* scratch
    ) noexcept nogil:
        """Copy a box, splitting its first axis until the runs fit the staging area."""
        cdef Axis whole = axes[0]
        cdef Run inner = covering_run(axes + 1, rank - 1)
        cdef idx i = 0, step = magnitude(whole.src_step), chunk
        cdef bint joined = step <= 2 * inner.length + CALL_COST  # read the gaps too
        if inner.length > min(self.capacity, MAX_WASTE * (inner.wanted + CALL_COST)):
            for i in range(whole.extent):
                self.gather(
                    axes + 1, rank - 1, offset + i * whole.src_step,
                    out + i * whole.out_step, scratch,
                )
            return
        chunk = self.capacity // inner.length
        if joined:
            chunk = (self.capacity - inner.length) // max(step, 1) + 1
        while i < whole.extent:
            axes[0].extent = min(chunk, whole.extent - i)
            self.gather_runs(
                axes, rank, offset + i * whole.src_step,
                1 if joined else axes[0].extent, out + i * whole.out_step, scratch,
            )
            i += chunk
        axes[0] = whole

    cdef void gather_runs(
        self, Axis* axes, int rank, idx offset, idx runs, char* out, char* scratch
    ) noexcept nogil:
        """Copy a box from one run, or from one for each step along its first axis."""
        cdef LoopNest staged
        cdef int axis, separate = runs > 1
        cdef Run run = covering_run(axes + separate, rank - separate)
        cdef idx pitch = axes[0].src_step if separate else run.length
        cdef const char* found = self.source.read_rows(
            offset + run.start, runs, run.length, &pitch,
            scratch, scratch + self.staging,
        )
        for axis in range(rank):
            staged.axes[axis] = axes[axis]
            staged.axes[axis].src_step *= self.itemsize
        if separate:
            staged.axes[0].src_step = pitch * self.itemsize
        copy_box(
            out, found - run.start * self.itemsize, staged.axes, rank, self.itemsize
        )


# The consecutive source elements that hold a box, and how many the box has.
cdef struct Run:
    idx start, length, wanted


cdef Run covering_run(const Axis* axes, int rank) noexcept nogil:
    cdef Run run = Run(0, 1, 1)
    cdef int axis
    cdef idx reach
    for axis in range(rank):
        reach = (axes[axis].extent - 1) * axes[axis].src_step
        run.start += min(reach, 0)
        run.length += magnitude(reach)
        run.wanted *= axes[axis].extent
    return run


cdef void sort_by_source_step(LoopNest* box) noexcept nogil:
    cdef int axis, i
    for axis in range(1, box.rank):
        for i in range(axis, 0, -1):
            if magnitude(box.axes[i].src_step) > magnitude(box.axes[i - 1].src_step):
                box.axes[i], box.axes[i - 1] = box.axes[i - 1], box.axes[i]


def view_of(Plan plan, tuple shape):
    """See a plan as an array of `shape`, ready to have its strides changed."""
    cdef View view
    if isinstance(plan, View):
        view = plan
        if view.shape == shape:
            return view
        strides = split_strides(&view.layout, shape)
        if strides is not None and isinstance(view, Leaf):
            return view.restride(shape, strides)
        if strides is not None:
            return Remap((<Remap>view).source, shape, strides, view.offset)
    return Remap(plan, shape, row_major_strides(shape), 0)


cdef tuple split_strides(const LoopNest* layout, tuple shape):
    """Return the strides of a reshape that only splits axes, or None."""
    cdef int axis = layout.rank
    strides, left, step = [], 1, 0
    for extent in reversed(shape):
        if left == 1 and extent > 1:
            axis -= 1
            left, step = layout.axes[axis].extent, layout.axes[axis].src_step
        if left % extent:
            return None
        strides.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(strides))


def stretched(Plan plan, tuple shape, tuple new_shape):
    """Broadcast a plan from `shape` to `new_shape`, as NumPy would."""
    if plan.size == prod(new_shape):
        return plan
    view = view_of(plan, shape)
    strides = [stride if n > 1 else 0 for n, stride in zip(shape, view.strides)]
    return view.restride(new_shape, (0,) * (len(new_shape) - len(shape)) + (*strides,))
