"""dot's own product, which computes a lazy factor one cache-sized panel at a time."""
from shadowref.expr.products.dot import fast as dot


def launch(node, out, lhs, rhs):
    dot.launch(node, out, lhs, rhs)
