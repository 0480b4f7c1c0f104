"""dot's own product, which computes a lazy factor one cache-sized panel at a time."""
from shadowref.expr.dot.fast import Product


def plan(node, lhs, rhs):
    return Product(node, lhs, rhs)
