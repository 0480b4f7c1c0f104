"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.core import Windows
from shadowref.expr.windows.channel_unpool.reference import ChannelUnpoolingExp
from shadowref.expr.windows.spatial_unpool.kernel import unpooled

SOURCE = source_beside(__file__)


def plan(
    gpu: Gpu, node: ChannelUnpoolingExp, src: Plan, pooled: Plan, grad: Plan
) -> Plan:
    area = math.prod(node.shape[-2:])
    pixels = Windows.single(area)
    named = SOURCE, "ChannelUnpool"
    return unpooled(named, node.reducer, node._windows, pixels, (src, pooled, grad))
