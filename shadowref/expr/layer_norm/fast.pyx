"""Each row stays in the cache while its statistics are taken and used."""
from shadowref.backends.cpu.plans.norms import Norm


def plan(node, src, weight, bias):
    return Norm(src, weight, bias, node.eps, node.shape[-1])
