"""A gather of one element from each row."""
from shadowref.backends.cpu.plans.lookup import gather


def plan(node, src, index):
    return gather(src, (node.size, node.src.shape[-1]), index, (node.size, 1), 1)
