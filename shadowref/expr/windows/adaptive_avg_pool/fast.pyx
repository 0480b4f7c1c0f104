"""Sums along one axis after another, and then one division."""
from math import prod

import numpy as np

from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.lookup import gather
from shadowref.backends.cpu.plans.pools import means
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.view import constant, table
from shadowref.core.reducers import SUM


def shares(extent, number):
    """Return where each window starts, and how long it is."""
    whole, rest = divmod(extent, number)
    i = np.arange(number + 1)
    edges = i * whole + i * rest // number
    return edges[:-1], np.diff(edges) + (i[1:] * rest % number > 0)


def evened(src, starts, lengths, outer, extent, inner):
    """Lay the windows end to end. A short one is filled up with zeros."""
    taps = np.arange(lengths.max())
    places = np.where(taps < lengths[:, None], starts[:, None] + taps, extent).ravel()
    with_zero = join([src, constant(0, src.dtype, outer * inner)], outer)
    shape = outer, extent + 1, inner
    return gather(with_zero, shape, table(places), (1, places.size, 1), 1)


def plan(node, src):
    axes, counts = range(node.ndim - len(node.output_size), node.ndim), []
    if prod(node.output_size) == 1:  # a global pool is one sum
        area = src.size // node.size
        sums = reduce_axis(src, SUM, node.size, area, 1)
        return means(sums, [np.array([area])], node)
    for axis in axes:
        extent, number = node.src.shape[axis], node.shape[axis]
        outer, inner = prod(node.shape[:axis]), prod(node.src.shape[axis + 1:])
        starts, lengths = shares(extent, number)
        if extent % number:
            src = evened(src, starts, lengths, outer, extent, inner)
        src = reduce_axis(src, SUM, outer * number, int(lengths.max()), inner)
        counts.append(lengths)
    return means(src, counts, node)
