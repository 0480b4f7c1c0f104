"""im2col is a view in which two axes step down the image, and two across it."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, img):
    view = view_of(img, node.img.shape)
    *batch, channel, down, across = view.strides
    stride_y, stride_x, dilate_y, dilate_x = node._steps()
    taps = (channel, dilate_y * down, dilate_x * across)
    patches = (*batch, stride_y * down, stride_x * across)
    return view.restride(node._taps + node._patches, taps + patches)
