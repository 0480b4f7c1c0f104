"""Bands of the image are staged in the cache, and multiplied by the filters."""
from math import prod

from shadowref.backends.cpu.plans.channels_last import ChannelsLastConvolution
from shadowref.backends.cpu.plans.convolution import Convolution
from shadowref.expr.products.conv.channels_last import ChannelsLastConvExp


def launch(node, out, src, weight, bias):
    if isinstance(node, ChannelsLastConvExp):
        return out.produce(ChannelsLastConvolution(node, src, weight, bias))
    channels = -1 - len(node.windows)
    shape = prod(node.shape[:channels]), node.src.shape[channels], node.shape[channels]
    out.produce(Convolution(src, weight, bias, node.windows, shape, node.groups))
