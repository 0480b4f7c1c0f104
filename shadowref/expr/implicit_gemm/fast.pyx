"""dot's own product, which computes a lazy factor one cache-sized panel at a time."""
from shadowref.backends.cpu.plans.product import Product


def plan(node, lhs, rhs):
    return Product(lhs, rhs, node.dtype, node._extents(), scale=node.scale)
