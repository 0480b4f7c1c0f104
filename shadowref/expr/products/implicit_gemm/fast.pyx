"""dot's own product, which computes a lazy factor one cache-sized panel at a time."""
from shadowref.expr.products.dot.fast import Product


def launch(node, out, lhs, rhs):
    Product(node, lhs, rhs).launch(out)
