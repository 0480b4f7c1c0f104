"""Every form of dot is a product of two stacks of matrices, some extents being 1.

This chooses the way. The loops are in plans/product.pyx and plans/small_products.pyx.
"""
from shadowref.backends.cpu.loops.tiles import product_dtype
from shadowref.backends.cpu.plans.factor import Factor, as_it_lies
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.product import MatrixProduct
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.small_products import small_product
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops
from shadowref.core.reducers import SUM


def working(node, plan):
    return cast(cast(plan, node.dtype), product_dtype(node.dtype))


def factor(node, plan, shape, is_transposed):
    """Return an operand in the working dtype, and whether it is transposed."""
    plan, is_transposed = as_it_lies(plan, *shape, is_transposed)
    return working(node, plan), is_transposed


def finished(node, sums, out):
    """Scale and round the sums, and with a sign, add them to the destination."""
    if node._special_scale != 1:
        scale = constant(node.scale, node.dtype, node.size, sums.dtype)
        sums = apply(ops.mul, sums, scale)
    result = cast(sums, node.dtype)
    if out.sign:
        return apply(ops.plus if out.sign > 0 else ops.minus, out.leaf, result)
    return result


def job_for(node, lhs, left, rhs, right):
    stack, rows, terms, columns = node._extents()
    if columns == 1 < rows and left:  # a @ v is v @ a.T, whose rows lie together
        lhs, left, rhs, right = rhs, False, lhs, False
        rows, columns = 1, rows
    # A vector lies along its terms, whichever way it is said to be turned.
    left, right = left and rows > 1, right or columns == 1
    return MatrixProduct(
        Factor(lhs, stack, rows, terms, left),
        Factor(rhs, stack, terms, columns, right),
        (stack, rows, terms, columns), node.dtype,
    )


def launch(node, out, lhs, rhs):
    stack, rows, terms, columns = extents = node._extents()
    lhs, left = factor(node, lhs, (stack, rows, terms), node.transpose_left)
    if node._panel_width:
        panels = Factor(working(node, rhs), 1, 1, rhs.size, False)
        job = MatrixProduct(
            Factor(lhs, stack, rows, terms, left and rows > 1), panels, extents,
            node.dtype, node._panel_width,
        )
    else:
        rhs, right = factor(node, rhs, (stack, terms, columns), node.transpose_right)
        sums = small_product(lhs, rhs, extents, (left, right))
        if not terms:
            sums = constant(0, lhs.dtype, node.size)
        elif sums is None and rows == columns == 1:  # one long sum, which threads share
            sums = reduce_axis(apply(ops.mul, lhs, rhs), SUM, stack, terms, 1)
        if sums is not None:
            return out.save(finished(node, sums, out))
        job = job_for(node, lhs, left, rhs, right)
    job.result = finished(node, job.latest, out)
    out.produce(job)
