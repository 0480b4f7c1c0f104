"""Copy a block of rows, then overwrite one element of each."""
from shadowref.backends.cpu.plans.lookup import Replace


def plan(node, src, val, index):
    return Replace(src, val, index)
