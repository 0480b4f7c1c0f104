"""Every form of dot is a product of two stacks of matrices, some extents being 1.

This chooses the way. The loops are in plans/product.pyx, small_products.pyx and
inner_products.pyx.
"""
from shadowref.backends.cpu.loops.tiles import product_dtype
from shadowref.backends.cpu.plans.factor import Factor, as_it_lies
from shadowref.backends.cpu.plans.inner_products import inner_products
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.product import MatrixProduct
from shadowref.backends.cpu.plans.small_products import small_product
from shadowref.backends.cpu.plans.view import constant
from shadowref.backends.cpu.plans.words import WordsDown, words_along
from shadowref.core import ops


def working(node, plan):
    """Return an operand in the dtype that the kernel multiplies."""
    if node._terms_per_word() > 1:
        return plan
    return widened(node, plan)


def widened(node, plan):
    return cast(cast(plan, node.dtype), product_dtype(node.dtype))


def factor(node, plan, shape, is_transposed, terms_axis):
    """`shape` is a stack of matrices as they are multiplied, and not as they lie."""
    stack, rows, columns = shape
    plan, per_word = working(node, plan), node._terms_per_word()
    if per_word > 1:
        terms, lines = shape[terms_axis], shape[3 - terms_axis]
        if (terms_axis == 2) != is_transposed:
            plan = words_along(plan, stack, lines, terms)
        else:
            plan = WordsDown(plan, terms, lines)
        words = -(-terms // per_word)
        rows, columns = (rows, words) if terms_axis == 2 else (words, columns)
    return Factor(plan, stack, rows, columns, is_transposed)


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
    if node._panel_width:
        second = factor(node, rhs, (1, 1, rhs.size), False, 2)
    else:
        second = factor(node, rhs, (stack, terms, columns), right, 1)
    return MatrixProduct(
        factor(node, lhs, (stack, rows, terms), left, 2), second,
        (stack, rows, -(-terms // node._terms_per_word()), columns),
        working(node, lhs).dtype, node.dtype, node._panel_width,
    )


def plan_for(node, lhs, left, rhs, right):
    """Return the plan of a product that is too small or thin for a job, or None."""
    _, _, terms, _ = extents = node._extents()
    lhs, rhs = widened(node, lhs), widened(node, rhs)
    if not terms:
        return constant(0, lhs.dtype, node.size)
    sums = small_product(lhs, rhs, extents, (left, right))
    return inner_products(lhs, rhs, extents, left) if sums is None else sums


def launch(node, out, lhs, rhs):
    stack, rows, terms, columns = node._extents()
    lhs, left = as_it_lies(lhs, stack, rows, terms, node.transpose_left)
    right = False
    if not node._panel_width:
        rhs, right = as_it_lies(rhs, stack, terms, columns, node.transpose_right)
        if (sums := plan_for(node, lhs, left, rhs, right)) is not None:
            return out.save(finished(node, sums, out))
    job = job_for(node, lhs, left, rhs, right)
    job.result = finished(node, job.latest, out)
    out.produce(job)
