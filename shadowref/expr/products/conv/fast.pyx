"""Bands of the image are staged in the cache, and multiplied by the filters."""
from math import prod

from shadowref.backends.cpu.plans.convolution import Convolution


def launch(node, out, src, weight, bias):
    channels = -1 - len(node.windows)
    shape = prod(node.shape[:channels]), node.src.shape[channels], node.shape[channels]
    out.produce(Convolution(src, weight, bias, node.windows, shape, node.groups))
