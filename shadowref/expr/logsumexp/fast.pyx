"""One trip over each row: a piece's maximum and its sum are taken from the cache."""
from math import inf

from shadowref.backends.cpu.plans.log_sums import LogSumExp
from shadowref.backends.cpu.plans.view import constant


def plan(node, src):
    if not src.size:  # exp(-inf) is 0, which is the sum of nothing
        return LogSumExp(constant(-inf, src.dtype, node.size), 1)
    return LogSumExp(src, node.src.shape[-1])
