"""A layer norm that takes the mean to be 0."""
from shadowref.backends.cpu.plans.norms import Norm


def plan(node, src, weight):
    return Norm(src, weight, None, node.eps, node.shape[-1], centred=False)
