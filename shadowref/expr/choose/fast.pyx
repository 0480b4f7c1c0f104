"""A gather of single elements, in which each row of the source has its own range."""
from shadowref.backends.cpu.plans.lookup import Gather


def plan(node, src, index):
    return Gather(src, index, width=1, step=node.src.shape[-1])
