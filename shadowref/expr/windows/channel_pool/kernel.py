"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.backends.cuda.windows import windows
from shadowref.expr.windows.channel_pool.reference import ChannelPoolingExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: ChannelPoolingExp, src: Plan) -> Plan:
    reducer = folding(node.reducer, node.dtype, min(node.nsize, node.src_channel))
    return Plan(
        SOURCE,
        "ChannelPool",
        reducer,
        src,
        src=src,
        channels=windows(node._windows),
        area=Divisor(math.prod(node.shape[-2:])),
    ).giving(node.dtype, node.size, loops=True)
