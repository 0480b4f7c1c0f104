"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.windows.unpack_patch2col.reference import UnpackPatchToColXExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: UnpackPatchToColXExp, img: Plan) -> Plan:
    stride_y, stride_x, dilate_y, dilate_x = node._steps()
    formula = Struct(
        SOURCE,
        "UnpackPatches",
        columns=Divisor(node.shape[1]),
        psize_y=Divisor(node.psize_y),
        psize_x=Divisor(node.psize_x),
        o_height=Divisor(node.o_height),
        o_width=Divisor(node.o_width),
        pstride_y=stride_y,
        pstride_x=stride_x,
        pdilate_y=dilate_y,
        pdilate_x=dilate_x,
        i_channel=node.i_channel,
        i_height=node.i_height,
        i_width=node.i_width,
    )
    return remapped(formula, img, node.size)
