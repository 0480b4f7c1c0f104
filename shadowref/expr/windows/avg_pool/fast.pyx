"""Sums along one axis after another, and then one division."""
import numpy as np

from shadowref.backends.cpu.plans.pools import means, pool
from shadowref.core.reducers import SUM


def counts(along):
    """Return `len(along.reads(i))` for each window, but 1 for an empty one."""
    start = np.arange(along.number) * along.stride - along.before
    first = np.maximum(-(start // along.dilation), 0)
    end = np.minimum(-((start - along.extent) // along.dilation), along.size)
    return np.maximum(end - first, 1)


def plan(node, src):
    sums = pool(src, SUM, node.windows)
    return means(sums, [counts(along) for along in node._counted()], node)
