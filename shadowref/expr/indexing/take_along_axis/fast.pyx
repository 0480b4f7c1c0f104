"""A gather. Where one index serves a whole row, the row is copied in one piece."""
from shadowref.backends.cpu.plans.lookup import gather


def plan(node, src, index):
    return gather(src, node.src.shape, index, node.index.shape, node.axis)
