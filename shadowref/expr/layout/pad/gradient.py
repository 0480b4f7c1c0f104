"""The border came from no element, so it is cropped off."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.crop.reference import crop
from shadowref.expr.layout.pad.reference import PaddingExp


def vjp(node: PaddingExp, grad: Exp) -> Gradients:
    return [crop(grad, (node.src_height, node.src_width), node.pad_y, node.pad_x)]
