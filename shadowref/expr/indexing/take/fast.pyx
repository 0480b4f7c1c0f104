"""Each output row is one row of the table."""
from shadowref.backends.cpu.plans.lookup import gather


def plan(node, index, src):
    shape = node.src.shape
    return gather(src, shape, index, (index.size,) + (1,) * (len(shape) - 1), 0)
