"""With a stride of 2, even outputs meet some of the taps, and odd ones the others.

Each such *phase* of the output is a plain convolution, with its own taps in reverse
order. So nothing is multiplied by the zeros that would lie between the source's
elements. Small planes go another way: see plans/stamps.pyx.
"""
from collections import namedtuple
from itertools import product
from math import gcd, prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.convolution import Convolution
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.stamps import Stamps
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import Windows
from shadowref.core.dtypes import is_float

# The cycles to add one element at its place, and to start on a row.
STAMP, ROW = 1.5, 8

# Along one axis: the first output, the taps from last to first, and the windows.
Phase = namedtuple("Phase", "first taps windows")


def phases(along):
    period = along.stride // gcd(along.stride, along.dilation)
    for tap in range(min(period, along.size)):
        taps = range(tap, along.size, period)[::-1]
        before, first = divmod(taps[0] * along.dilation - along.before, along.stride)
        number = len(range(first, along.extent, along.stride))
        dilation = period * along.dilation // along.stride
        if number:
            windows = Windows(along.number, len(taps), 1, before, number, dilation)
            yield Phase(first, taps, windows)


class Transposed:
    def __init__(self, node, src, weight, bias):
        self.node, self.src, self.weight, self.bias = node, src, weight, bias
        self.axis = node.ndim - 1 - len(node.windows)  # of the channels

    def write(self, target):
        node = self.node
        each = [list(phases(along)) for along in node.windows]
        reached = [sum([phase.windows.number for phase in axis]) for axis in each]
        if not self.src.size or tuple(reached) != node.shape[self.axis + 1:]:
            save(self.only_bias(), target)
        for chosen in product(*each) if self.src.size else ():
            self.write_phase(chosen, target)

    def only_bias(self):
        node = self.node
        if self.bias is None:
            return constant(0, node.dtype, node.size)
        by_channel = (self.bias.size, *[1] * len(node.windows))
        return stretched(self.bias, by_channel, node.shape)

    def write_phase(self, chosen, target):
        node, spatial = self.node, self.axis + 1
        images = prod(node.shape[:self.axis])
        shape = images, node.weight.shape[0], node.shape[self.axis]
        windows = tuple([phase.windows for phase in chosen])
        job = Convolution(
            self.src, self.filters(chosen), self.bias, windows, shape, node.groups
        )
        steps = target.strides[spatial:]
        job.finish(job.result, target.restride(
            (*node.shape[:spatial], *[along.number for along in windows]),
            (
                *target.strides[:spatial],
                *[along.stride * step for along, step in zip(node.windows, steps)],
            ),
            sum([phase.first * step for phase, step in zip(chosen, steps)]),
        ))

    def filters(self, chosen):
        """View a phase's taps as (groups, filters, channels, ...)."""
        groups, (channels, filters, *sizes) = self.node.groups, self.node.weight.shape
        view = view_of(self.weight, (groups, channels // groups, filters, *sizes))
        by_group, by_channel, by_filter, *steps = view.strides
        taps = [phase.taps for phase in chosen]
        by_tap = [along.step * step for along, step in zip(taps, steps)]
        return view.restride(
            (groups, filters, channels // groups, *map(len, taps)),
            (by_group, by_filter, by_channel, *by_tap),
            sum([along[0] * step for along, step in zip(taps, steps)]),
        )


def suits_stamps(node):
    """Compare the two ways, by rough counts of cycles for one image and one group."""
    channels, filters = len(node.weight) // node.groups, node.weight.shape[1]
    taps, pixels = prod(node.weight.shape[2:]), prod([w.number for w in node.windows])
    # Its table and its planes have to stay in the L2 cache.
    area = prod([w.extent + w.before + w.span + w.stride for w in node.windows])
    fits = max(area, max(taps, channels) * pixels) <= sizes.panel()
    if not (fits and is_float(node.dtype) and node.src.size):
        return False
    each = product(*[list(phases(along)) for along in node.windows])
    by_phases = sum([cycles(chosen, channels, filters) for chosen in each])
    return filters * taps * (STAMP * pixels + channels * vectors(pixels)) < by_phases


def cycles(chosen, channels, filters):
    """Estimate one phase's. Its bands are staged, and its results written, by rows."""
    outputs = [phase.windows.number for phase in chosen]
    depth, rows, columns = [1] * (3 - len(chosen)) + outputs
    taps = prod([len(phase.taps) for phase in chosen])
    copies = taps / len(chosen[-2].taps) if len(chosen) > 1 else taps
    staging = channels * copies * rows * (ROW + vectors(columns))
    multiplying = channels * taps * max(filters, 4) * vectors(rows * columns)
    return depth * (staging + multiplying + filters * rows * (ROW + columns))


def vectors(elements):
    """Return the cycles that multiplying so many elements takes."""
    return -(-elements // 16) / 2


def launch(node, out, src, weight, bias):
    if suits_stamps(node):
        return out.produce(Stamps(node, src, weight, bias))
    Transposed(node, src, weight, bias).write(out.leaf)
