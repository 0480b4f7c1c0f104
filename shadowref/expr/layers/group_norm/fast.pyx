"""A group's channels lie one after another, so each group is one row."""
from math import prod

from shadowref.backends.cpu.plans.norms import Norm


def launch(node, out, src, weight, bias):
    area = prod(node.shape[2:])
    width = node.shape[1] // node.groups * area
    out.produce(Norm(src, weight, bias, node.eps, width, groups=node.groups, area=area))
