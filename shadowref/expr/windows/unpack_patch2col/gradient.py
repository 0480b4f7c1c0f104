"""A pixel gets the sum over the patches that hold it: col2im."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.windows.pack_col2patch.reference import pack_col2patch
from shadowref.expr.windows.unpack_patch2col.reference import UnpackPatchToColXExp


def vjp(node: UnpackPatchToColXExp, grad: Exp) -> Gradients:
    size, stride = (node.psize_y, node.psize_x), (node.pstride_y, node.pstride_x)
    dilation = node.pdilate_y, node.pdilate_x
    return [pack_col2patch(grad, node.img.shape, size, stride, dilation)]
