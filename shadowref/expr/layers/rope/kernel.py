"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.layers.rope.reference import RopeExp
from shadowref.expr.layout.broadcast_with_axis.kernel import stretched

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: RopeExp, src: Plan, cos: Plan, sin: Plan) -> Plan:
    if not cos.size:
        return src
    shape = (*node.shape[:-1], node.cos.shape[-1])
    cos, sin = (stretched(angles, node.cos.shape, shape) for angles in (cos, sin))
    return Plan(
        SOURCE,
        "Rope",
        *(node._working_dtype(), src, cos, sin, node.interleaved),
        src=src,
        cos=cos,
        sin=sin,
        features=Divisor(node.shape[-1]),
        pairs=shape[-1],
    ).giving(node.dtype, node.size)
