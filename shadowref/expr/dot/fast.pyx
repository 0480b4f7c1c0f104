"""Every form of dot is a product of two stacks of matrices, some extents being 1."""
from shadowref.backends.cpu.plans.product import Product


def plan(node, lhs, rhs):
    transposes = node.transpose_left, node.transpose_right
    return Product(lhs, rhs, node.dtype, node._extents(), transposes, node.scale)
