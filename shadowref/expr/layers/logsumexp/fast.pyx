"""One trip over each row: a piece's maximum and its sum are taken from the cache."""
from math import inf

from shadowref.backends.cpu.plans.log_sums import LogSumExp
from shadowref.backends.cpu.plans.view import constant


def launch(node, out, src):
    if not src.size:  # exp(-inf) is 0, which is the sum of nothing
        return out.produce(LogSumExp(constant(-inf, src.dtype, node.size), 1))
    out.produce(LogSumExp(src, node.src.shape[-1]))
