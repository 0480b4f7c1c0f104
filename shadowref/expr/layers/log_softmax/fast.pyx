"""Each row stays in the cache while its sum of exponentials is taken and used."""
from shadowref.backends.cpu.plans.log_sums import LogSoftmax


def launch(node, out, src):
    out.produce(LogSoftmax(src, node.shape[-1]))
