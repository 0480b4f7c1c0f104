"""Every form of dot is a product of two stacks of matrices, some extents being 1.

This chooses the way. The loops are in plans/product.pyx and plans/small_products.pyx.
"""
from functools import cached_property

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.factor import as_it_lies
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.product import Panels
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.small_products import small_product
from shadowref.backends.cpu.plans.view import constant, temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.core import ops
from shadowref.core.dtypes import accumulator


class Product:
    def __init__(self, node, lhs, rhs):
        self.dtype, self.working = node.dtype, accumulator(node.dtype)
        self.size, self.extents = node.size, node._extents()
        stack, rows, terms, columns = self.extents
        self.lhs, left = self.factor(lhs, (stack, rows, terms), node.transpose_left)
        self.rhs, right = self.factor(
            rhs, (stack, terms, columns), node.transpose_right
        )
        self.transposes = left, right
        self.scale = None if node._special_scale == 1 else node.scale
        # A longer sum is taken in stages, which need the whole result in memory.
        self.has_one_stage = self.extents[2] <= 8 * sizes.block

    def factor(self, plan, shape, is_transposed):
        """Return an operand in the working dtype, and whether it is transposed."""
        plan, is_transposed = as_it_lies(plan, *shape, is_transposed)
        return cast(cast(plan, self.dtype), self.working), is_transposed

    def scales(self, count):
        """Return the plan of the scale, or None if that is 1."""
        if self.scale is None:
            return None
        return constant(self.scale, self.dtype, count, self.working)

    @cached_property
    def small(self):
        """The plan of a product that is not worth a call to BLAS, or else None."""
        sums = small_product(self.lhs, self.rhs, self.extents, self.transposes)
        if not self.extents[2]:
            sums = constant(0, self.working, self.size)
        if sums is None or self.scale is None:
            return sums
        return apply(ops.mul, sums, self.scales(self.size))

    def readable(self):
        """Return a plan of which any span may be read."""
        sums = self.small
        if sums is None:
            purpose = "the product, before it is stored"
            sums = temporary(self.size, self.working, purpose)
            schedule.current().add(Panels(self, sums, 0))
        return cast(sums, self.dtype)

    def write(self, target, sign):
        """Add the jobs that store it, or with a `sign`, add or subtract it."""
        is_reachable = target.is_dense or (not sign and self.has_one_stage)
        if self.small is None and is_reachable and target.dtype == self.working:
            schedule.current().add(Panels(self, target, sign))
        elif sign:
            update = ops.plus if sign > 0 else ops.minus
            save(apply(update, target, self.readable()), target)
        else:
            save(self.readable(), target)

    def launch(self, out):
        if not out.has_epilogue:
            self.write(out.leaf, out.sign)
        elif self.small is None and self.has_one_stage:
            out.produce(Panels(self, None, 0))
        else:
            out.save(self.readable())


def launch(node, out, lhs, rhs):
    Product(node, lhs, rhs).launch(out)
