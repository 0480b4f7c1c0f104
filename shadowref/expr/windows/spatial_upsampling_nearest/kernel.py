"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.windows.spatial_upsampling_nearest.reference import (
    UpSamplingNearestExp,
)

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: UpSamplingNearestExp, src: Plan) -> Plan:
    formula = Struct(
        SOURCE,
        "Upsample",
        width=Divisor(node.shape[-1]),
        scale=Divisor(node.scale),
        src_width=node.src_width,
    )
    return remapped(formula, src, node.size, repeated=node.scale)
