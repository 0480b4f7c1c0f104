"""Putting the gradients of many slices side by side.

A slice's own rule pads its gradient with zeros, to the size of the whole. In a loop
over ``x[t]``, that would add up a whole array for each step. Joining the gradients
instead takes time and memory in proportion to the slices.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from shadowref.autodiff.adjoints import total
from shadowref.core import Exp, Shape
from shadowref.core.building import concatenated, full
from shadowref.core.indices import with_item


class Patch(NamedTuple):
    """The gradient at a box of some array."""

    box: tuple[range, ...]
    grad: Exp


def is_box(taken: Sequence[range]) -> bool:
    """Tell whether a slice runs forwards, with no gaps."""
    return all(along.step == 1 or len(along) == 1 for along in taken)


def are_worth_joining(patches: Sequence[Patch], size: int) -> bool:
    """A stencil's few large slices are quicker to pad, since that fuses."""
    covered = sum(patch.grad.size for patch in patches)
    return len(patches) > 1 and 2 * covered <= len(patches) * size


def joined(patches: Sequence[Patch], shape: Shape) -> Exp:
    """Return the sum of the patches, each in its place among zeros."""
    axes = [
        axis
        for axis, extent in enumerate(shape)
        if any(len(patch.box[axis]) < extent for patch in patches)
    ]
    if not axes:
        return total([patch.grad for patch in patches])
    axis = min(
        axes, key=lambda a: sum(map(len, {p.box[a] for p in patches})) / shape[a]
    )
    bands: dict[range, list[Patch]] = defaultdict(list)
    for patch in patches:
        bands[patch.box[axis]].append(patch)
    blocks = {
        along: joined(own, with_item(shape, axis, len(along)))
        for along, own in bands.items()
    }
    return total([_with_zeros(run, blocks, axis, shape) for run in _runs(list(blocks))])


def _runs(ranges: list[range]) -> list[list[range]]:
    """Deal ranges into the fewest lists in which none overlap."""
    runs: list[list[range]] = []
    ends: list[tuple[int, int]] = []  # a heap of where each run ends
    for along in sorted(ranges, key=lambda along: along[0]):
        if ends and ends[0][0] <= along[0]:
            _, number = heapq.heappop(ends)
        else:
            number = len(runs)
            runs.append([])
        runs[number].append(along)
        heapq.heappush(ends, (along[-1] + 1, number))
    return runs


def _with_zeros(
    run: list[range], blocks: dict[range, Exp], axis: int, shape: Shape
) -> Exp:
    def zeros(count: int) -> list[Exp]:
        dtype = blocks[run[0]].dtype
        return [full(with_item(shape, axis, count), 0, dtype)] if count else []

    parts, end = [], 0
    for along in run:
        parts += [*zeros(along[0] - end), blocks[along]]
        end = along[-1] + 1
    return concatenated(parts + zeros(shape[axis] - end), axis)
