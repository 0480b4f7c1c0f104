"""Each entry gets the gradient of the pixel that it was added to: im2col."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.windows.pack_col2patch.reference import PackColToPatchXExp
from shadowref.expr.windows.unpack_patch2col.reference import unpack_patch2col


def vjp(node: PackColToPatchXExp, grad: Exp) -> Gradients:
    size, stride = (node.psize_y, node.psize_x), (node.pstride_y, node.pstride_x)
    return [unpack_patch2col(grad, size, stride, (node.pdilate_y, node.pdilate_x))]
