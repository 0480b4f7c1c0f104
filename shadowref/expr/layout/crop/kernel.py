"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.layout.crop.reference import CroppingExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: CroppingExp, src: Plan) -> Plan:
    (height, width), src_width = node.shape[-2:], node.src.shape[-1]
    formula = Struct(
        SOURCE,
        "Crop",
        height=Divisor(height),
        width=Divisor(width),
        pad_height=node.pad_height,
        pad_width=node.pad_width,
        src_height=node.src_height,
        src_width=src_width,
    )
    in_order = math.gcd(width, src_width, node.pad_width)
    return remapped(formula, src, node.size, in_order=in_order)
