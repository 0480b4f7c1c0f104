"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, sum_dtype
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.windows.pack_col2patch.reference import PackColToPatchXExp

SOURCE = source_beside(__file__)


def _patches(taps: int, dilate: int, number: int, stride: int, extent: int) -> Struct:
    common = math.gcd(stride, dilate)
    return Struct(
        SOURCE,
        "PatchAxis",
        taps=taps,
        dilate=dilate,
        number=number,
        tap_step=stride // common,
        patch_step=dilate // common,
        overlap=-(-taps // (stride // common)),
        stride=Divisor(stride),
        extent=Divisor(extent),
    )


def plan(gpu: Gpu, node: PackColToPatchXExp, src: Plan) -> Plan:
    stride_y, stride_x, dilate_y, dilate_x = node._steps()
    return Plan(
        SOURCE,
        "PackPatches",
        *(sum_dtype(node.dtype, node.psize_y * node.psize_x), not src.loops, src),
        src=src,
        down=_patches(node.psize_y, dilate_y, node.o_height, stride_y, node.i_height),
        across=_patches(node.psize_x, dilate_x, node.o_width, stride_x, node.i_width),
        channels=Divisor(node.i_channel),
        columns=node.src.shape[1],
    ).giving(node.dtype, node.size, loops=True)
