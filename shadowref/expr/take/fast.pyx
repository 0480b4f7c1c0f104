"""Each output row is one span of the table."""
from shadowref.backends.cpu.plans.lookup import Gather


def plan(node, index, src):
    return Gather(src, index, node.size // index.size)
