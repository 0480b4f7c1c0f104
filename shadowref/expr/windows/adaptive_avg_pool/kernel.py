"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Windows
from shadowref.core.reducers import SUM
from shadowref.expr.windows.adaptive_avg_pool.reference import AdaptiveAvgPoolExp

SOURCE = source_beside(__file__)


def _shares(along: Windows) -> Struct:
    whole, rest = divmod(along.extent, along.number)
    return Struct(
        SOURCE,
        "Shares",
        extent=along.extent,
        number=Divisor(along.number),
        whole=whole,
        rest=rest,
        reach=along.number * (rest + 1),
    )


def plan(gpu: Gpu, node: AdaptiveAvgPoolExp, src: Plan) -> Plan:
    axes = zip(node.src.shape[-len(node.output_size) :], node.output_size, strict=True)
    windows = layers.volume(
        [Windows(n, 1, 1, 0, number) for n, number in axes], _shares
    )
    reducer = folding(SUM, node.dtype, node._cost())
    result = Plan(
        SOURCE, "AdaptiveAvgPool", reducer, src, windows, src=src, windows=windows
    )
    return result.giving(node.dtype, node.size, loops=True)
