"""Each factor gets the product of the gradient and the other one's transpose."""

from shadowref.autodiff.adjoints import Gradients, in_shape
from shadowref.core import Exp
from shadowref.core.call import in_dtype
from shadowref.expr.products.dot.reference import DotExp


def vjp(node: DotExp, grad: Exp) -> Gradients:
    stack, rows, terms, columns = node._extents()
    outer = (stack,) if node.ndim == 3 else ()
    left, right = node.transpose_left, node.transpose_right
    # A vector is a matrix of one row, or of one column.
    a = node.lhs if node.lhs.ndim > 1 else node.lhs.reshape(1, terms)
    b = node.rhs if node.rhs.ndim > 1 else node.rhs.reshape(terms, 1)
    g = in_shape(grad, (*outer, rows, columns))

    def product(x: Exp, transpose_x: bool, y: Exp, transpose_y: bool) -> Exp:
        x, y = in_dtype(x, node.dtype), in_dtype(y, node.dtype)
        return DotExp(
            x,
            y,
            transpose_left=transpose_x,
            transpose_right=transpose_y,
            scale=node.scale,
        )

    # g @ b.T and a.T @ g, or their transposes for a factor that was read transposed.
    d_a = product(b, right, g, True) if left else product(g, False, b, not right)
    d_b = product(g, True, a, left) if right else product(a, not left, g, False)
    return [in_shape(d_a, node.lhs.shape), in_shape(d_b, node.rhs.shape)]
