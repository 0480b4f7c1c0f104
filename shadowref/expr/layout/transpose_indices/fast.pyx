"""Peel the axes off each index, last first, and weigh each by its new stride."""
from libc.stdint cimport int64_t, uint64_t

from shadowref.backends.cpu.loops.loop cimport make_loop
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan

import numpy as np

from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.elementwise import Map
from shadowref.backends.cpu.plans.view import table


cdef void move_indices(
    char** arrays, const idx* n, const idx* steps, void* extra
) noexcept nogil:
    """`extra` holds the rank, and then each axis's extent and stride."""
    cdef const uint64_t* axes = <const uint64_t*>extra
    cdef uint64_t rest, moved
    cdef idx i, axis
    for i in range(n[0]):
        rest, moved = (<const int64_t*>(arrays[0] + i * steps[0]))[0], 0
        for axis in range(<idx>axes[0] - 1, 0, -1):
            moved += rest % axes[2 * axis + 1] * axes[2 * axis + 2]
            rest //= axes[2 * axis + 1]
        (<int64_t*>arrays[1])[i] = moved + rest * axes[2]


def plan(node, src_indices):
    axes = list(zip(node.src_shape, node.src_in_dst_stride)) or [(1, 1)]
    cdef Plan listed = table(np.array([len(axes), *sum(axes, ())], np.uint64))
    loop, whole = make_loop(<void*>move_indices, listed.first(), listed), np.int64
    moved = Map(loop, np.dtype(whole), (cast(src_indices, whole),), node._cost())
    return cast(moved, node.dtype)
