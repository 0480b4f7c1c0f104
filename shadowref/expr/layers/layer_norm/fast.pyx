"""Each row stays in the cache while its statistics are taken and used."""
from shadowref.backends.cpu.plans.norms import Norm


def launch(node, out, src, weight, bias):
    out.produce(Norm(src, weight, bias, node.eps, node.shape[-1]))
