"""Softmax over a band of rows that stays in the cache through all its steps."""
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.numbers cimport (
    EXP_LIMIT, __builtin_prefetch, exponential, hot, idx, real, sr_all_below,
    sr_moderate_exp32
)
from shadowref.backends.cpu.plans.plan cimport Block, Blocks, Plan
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.core import ops
from shadowref.core.dtypes import accumulator
from shadowref.core.reducers import MAXIMUM, SUM


cdef inline void moderate_exp(float* out, const float* src, idx n) noexcept nogil:
    """Take exp in place. Memory would be idle, so fetch the next band meanwhile."""
    cdef idx x, done = 0
    while done < n:
        for x in range(n + done, n + done + 128, 16):
            __builtin_prefetch(src + x)
            __builtin_prefetch(out + x)
        for x in range(done, min(done + 128, n)):
            out[x] = sr_moderate_exp32(out[x])
        done += 128


cdef hot normalise(
    Softmax plan, real* out, const real* src, idx rows, real* per_row
) noexcept nogil:
    cdef idx y, x, width = plan.width
    cdef real value, one = 1
    cdef Pattern whole_rows = Pattern(1, 0, 0, rows, width, width, 1)
    plan.maximum.windows(<char*>per_row, <const char*>src, whole_rows)
    for y in range(rows):
        value = per_row[y]
        for x in range(y * width, (y + 1) * width):
            out[x] = src[x] - value
    # One long loop, however short the rows.
    if real is float and sr_all_below(<float*>out, rows * width, EXP_LIMIT):
        moderate_exp(<float*>out, <const float*>src, rows * width)
    else:
        for x in range(rows * width):
            out[x] = exponential(out[x])
    plan.sum.windows(<char*>per_row, <const char*>out, whole_rows)
    for y in range(rows):
        value = one / per_row[y]
        for x in range(y * width, (y + 1) * width):
            out[x] *= value


cdef class Softmax(Blocks):
    cdef Plan src
    cdef Fold maximum, sum
    cdef idx slot

    def __init__(self, Plan src, idx width):
        cdef idx limit = max(sizes.block, width)
        self.src, self.slot = src, scratch_bytes(limit, src.itemsize)
        self.maximum, self.sum = fold_for(MAXIMUM, src.dtype), fold_for(SUM, src.dtype)
        self.setup(src.dtype, src.size, src.cost + 12, 3 * self.slot + src.scratch)
        self.cut(width, src.size // width, limit)

    cdef void fill(self, Block block, char* out, char* scratch) noexcept nogil:
        cdef const char* scores = self.src.read(
            block.row * self.width, block.rows * self.width,
            scratch, scratch + 3 * self.slot,
        )
        cdef char* per_row = scratch + self.slot
        # Part of a row still needs all of it.
        cdef char* rows = out if block.columns == self.width else per_row + self.slot
        cdef idx n = block.rows, size = self.itemsize
        if size == 4:
            normalise(self, <float*>rows, <float*>scores, n, <float*>per_row)
        else:
            normalise(self, <double*>rows, <double*>scores, n, <double*>per_row)
        if rows != out:
            memcpy(out, rows + block.column * size, block.columns * size)


def of_long_rows(src, width):
    """The same steps as whole passes, so that threads can share one row."""
    rows = src.size // width

    def per_row(values, reducer):
        folded = stored(reduce_axis(values, reducer, rows, width, 1), "a value per row")
        return stretched(folded, (rows, 1), (rows, width))

    weights = apply(ops.exp, apply(ops.minus, src, per_row(src, MAXIMUM)))
    return apply(ops.div, weights, per_row(weights, SUM))


def probabilities(node, src):
    src, width = cast(src, accumulator(node.dtype)), node.shape[-1]
    fits = width <= sizes.tile()
    return cast(Softmax(src, width) if fits else of_long_rows(src, width), node.dtype)


def launch(node, out, src):
    out.save(probabilities(node, src))
