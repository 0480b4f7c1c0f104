"""Launches the tiled product, which cuts its few long sums into parts."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, constant, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.products.conv.kernel import patches_of
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp
from shadowref.expr.products.dot.kernel import Product

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: ConvWeightGradExp,
    out: Output,
    src: Plan,
    grad: Plan,
) -> None:
    if not grad.size:
        gpu.save(constant(node.dtype.type(0), node.size), out.array)
        return
    images, filters, *extents = node.grad.shape
    area, terms = math.prod(extents), node.size // filters

    def by_row(plan: Plan) -> Plan:
        rows = plan.size // (images * area)
        fields = {"area": Divisor(area), "images": Divisor(images), "rows": rows}
        return remapped(Struct(SOURCE, "ImagesInside", **fields), plan, plan.size)

    size = images * node.groups * terms * area
    patches = patches_of(src, layers.volume(node.windows), size)
    shape = node.groups, filters // node.groups, images * area, terms
    product = Product(
        by_row(grad), by_row(patches), shape, (False, True), may_store=False
    )
    product.write(gpu, out.array, 0)
