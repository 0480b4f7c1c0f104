"""Launches the tiled product, which cuts its few long sums into parts."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.conv.kernel import patches_of
from shadowref.expr.conv_weight_grad.reference import ConvWeightGradExp
from shadowref.expr.dot.kernel import Product
from shadowref.expr.scalar.kernel import constant

SOURCE = source_beside(__file__)


def write(
    gpu: Gpu,
    node: ConvWeightGradExp,
    out: DeviceArray,
    sign: int,
    src: Plan,
    grad: Plan,
) -> None:
    if not grad.size:
        gpu.save(constant(node.dtype.type(0), node.size), out)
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
    product.write(gpu, out, sign)
