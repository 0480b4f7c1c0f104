"""A layer norm that takes the mean to be 0."""
from shadowref.backends.cpu.plans.norms import Norm


def launch(node, out, src, weight):
    out.produce(Norm(src, weight, None, node.eps, node.shape[-1], centred=False))
