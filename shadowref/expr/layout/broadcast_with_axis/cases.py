"""Cases and error bound for the broadcasts along named axes."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Data, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Shape
from shadowref.expr.layout.broadcast_with_axis.reference import (
    BroadcastWithAxisExp,
    BroadcastWithMultiAxesExp,
    broadcast_keepdim,
    broadcast_multi_axes,
    broadcast_to,
    broadcast_with_axis,
)


@spec(broadcast_with_axis, "src")
def draw_with_axis(d: Drawer) -> Arguments:
    src = d.operand("src", (0,) * (d.pin("after", -1) + 1))
    after = d.pin("after", d.integer(-1, src.ndim - 1))
    return {
        "src": src,
        "after": after,
        "size": d.pin("size", d.extents(1, src.size)[0]),
    }


@spec(broadcast_keepdim, "src")
def draw_keepdim(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is None:
        shape = list(d.shape(d.rank(d.rank_for("axis"))))
        axis = d.axis("axis", len(shape))
        size, shape[axis] = shape[axis], 1
        src = d.fitted("src", tuple(shape))
    else:
        axis = d.pin("axis", d.choice([a for a, n in enumerate(src.shape) if n == 1]))
        (size,) = d.extents(1, src.size)
    return {"src": src, "axis": axis, "size": d.pin("size", size)}


@bound(BroadcastWithAxisExp)
def bound_with_axis(node: BroadcastWithAxisExp, known: Known) -> Bounded:
    new = () if node.keepdim else (node.axis,)
    return moved(
        known[node.src], lambda a: np.broadcast_to(np.expand_dims(a, new), node.shape)
    )


@spec(broadcast_multi_axes, "src")
def draw_multi_axes(d: Drawer) -> Arguments:
    src, axes, sizes = d.given("src"), d.pinned("axes"), d.pinned("sizes")
    if src is None:
        needed = [a + 1 if a >= 0 else -a for a in axes or ()]
        shape = d.shape(d.rank(max(len(sizes or ()), 1, *needed)))
        free = list(range(len(shape)))
    else:
        shape = _stretched(d, src, src.ndim)
        free = [axis for axis, extent in enumerate(src.shape) if extent == 1]
    if axes is None:
        some = d.integer(0 if d.chance(0.1) else 1, len(free))
        chosen = d.shuffled(free)[: some if sizes is None else len(sizes)]
        axes = [d.spelled(axis, len(shape)) for axis in chosen]
    if src is None:
        stretched = {axis % len(shape) for axis in axes}
        narrow = tuple(1 if a in stretched else n for a, n in enumerate(shape))
        src = d.fitted("src", narrow)
    sizes = d.pin("sizes", [shape[axis] for axis in axes])
    return {"src": src, "axes": tuple(axes), "sizes": tuple(sizes)}


@spec(broadcast_to, "src")
def draw_broadcast_to(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is not None:
        shape = d.pin("shape", _stretched(d, src, src.ndim + d.integer(0, 2)))
        return {"src": src, "shape": tuple(shape)}
    shape = tuple(d.pin("shape", d.shape(d.rank())))
    ndim = d.pin("ndim", len(shape) - d.choice((0, 0, 0, 1, 2)))
    kept = shape[len(shape) - max(ndim, 0) :]
    src = d.fitted("src", tuple(1 if d.chance(0.5) else n for n in kept))
    return {"src": src, "shape": shape}


def _stretched(d: Drawer, src: Data, ndim: int) -> Shape:
    """Draw a shape of ``ndim`` axes that ``src`` broadcasts to."""
    shape = (1,) * (ndim - src.ndim) + src.shape
    sizes = iter(d.extents(shape.count(1), src.size))
    return tuple(next(sizes) if extent == 1 else extent for extent in shape)


@bound(BroadcastWithMultiAxesExp)
def bound_multi_axes(node: BroadcastWithMultiAxesExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: np.broadcast_to(array, node.shape))
