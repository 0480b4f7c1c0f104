"""Each row stays in the cache while its sum of exponentials is taken and used."""
from shadowref.backends.cpu.plans.log_sums import LogSoftmax


def plan(node, src):
    return LogSoftmax(src, node.shape[-1])
