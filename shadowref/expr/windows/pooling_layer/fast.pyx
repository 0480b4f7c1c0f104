"""Arm's layer is a pool whose windows are cut off at the data, then a division."""
from libc.stdint cimport int64_t, uint64_t

from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport idx, magnitude

import numpy as np

from shadowref.backends.cpu.plans import pools
from shadowref.backends.cpu.plans.elementwise import Map
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.pools import pool
from shadowref.core import ops
from shadowref.core.dtypes import accumulator, is_float
from shadowref.core.reducers import MAXIMUM, SUM
from shadowref.expr.windows.pooling_layer.info import PoolingType


def windows_of(node):
    return node._down.windows, node._across.windows


def axis_divisors(axis):
    """Return `axis.divisor(i)` for every window, as floats."""
    windows, (first, end) = axis.windows, axis.counted
    starts = np.arange(windows.number) * windows.clamped().stride - windows.before
    ends = starts + np.minimum(min(windows.size, end + windows.before), end - starts)
    return (ends - np.maximum(starts, first)).astype(np.float64)


def divisors(node, size, dtype):
    """Return the plan of each window's divisor."""
    down, across = axis_divisors(node._down), axis_divisors(node._across)
    shape = size // (down.size * across.size), down.size, across.size
    return pools.divisors((down, across), shape, dtype)


def mean(node, src):
    sums = pool(src, SUM, windows_of(node))
    return apply(ops.div, sums, divisors(node, sums.size, sums.dtype))


def root_mean_square(node, src):
    squares = apply(ops.square, cast(src, accumulator(src.dtype)))
    return apply(ops.sqrt, mean(node, squares))


cdef void rounded_division(
    char** arrays, const idx* n, const idx* steps, void* _
) noexcept nogil:
    """Divide int64 sums by float64 counts exactly, with halves away from zero."""
    cdef int64_t total, nearest
    cdef uint64_t count
    cdef idx i
    for i in range(n[0]):
        total = (<int64_t*>(arrays[0] + i * steps[0]))[0]
        count = <uint64_t>min((<double*>(arrays[1] + i * steps[1]))[0], 4e18)
        nearest = (<uint64_t>magnitude(total) + count // 2) // count
        (<int64_t*>arrays[2])[i] = nearest if total >= 0 else -nearest


def integer_mean(node, src):
    sums = pool(cast(src, np.int64), SUM, windows_of(node))
    counts = divisors(node, sums.size, np.float64)
    return Map(make_loop(<void*>rounded_division), sums.dtype, (sums, counts), 16)


def plan(node, src):
    if node.info.pool_type is PoolingType.MAX:
        result = pool(src, MAXIMUM, windows_of(node))
    elif node.info.pool_type is PoolingType.L2:
        result = root_mean_square(node, src)
    else:
        result = mean(node, src) if is_float(node.dtype) else integer_mean(node, src)
    return cast(result, node.dtype)
