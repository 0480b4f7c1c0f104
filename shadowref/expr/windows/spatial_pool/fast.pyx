"""Pooling slides a window down the columns, then another along the rows.

The plans are `Down` and `Along`, in backends/cpu/plans/slide.pyx, which begins with the
plain loop. The arithmetic is `across_windows`, in backends/cpu/loops/folds.pyx.
"""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.pools import pool


def plan(node, src):
    return cast(pool(src, node.reducer, node._windows()), node.dtype)
