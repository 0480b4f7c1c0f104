"""Cases and error bound for ``group_norm``."""

import math
from collections.abc import Iterator

from shadowref.casekit.bounds import norms
from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import norm_slips
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.expr.layers.group_norm.reference import GroupNormExp, group_norm


def _grouped(node: GroupNormExp) -> tuple[int, int, int, int]:
    """Return the shape (images, groups, channels of a group, positions)."""
    images, channels, *rest = node.shape
    return images, node.groups, channels // node.groups, math.prod(rest)


@slips_of.register
def _slips(node: GroupNormExp) -> Iterator[Convention]:
    shape = _grouped(node)
    return norm_slips(node.src.reshape(shape), (2, 3), node, (*shape[1:3], 1))


@spec(
    group_norm,
    "src",
    "weight",
    "bias",
    least={"groups": 1},
    common=common.table(
        "ndim channels side groups",
        (4, 64, 8, 32),
        (4, 128, 4, 32),
        (4, 32, 16, 8),
        (4, 16, 16, 1),
        (4, 16, 16, 16),
    ),
)
def draw_group_norm(d: Drawer) -> Arguments:
    src = layers.images(d, d.pin("groups", d.choice((1, 1, 2, 3))))
    channels = max(src.shape[1], 1)
    groups = d.pin("groups", d.choice((1, channels, *d.factors(channels, 2))))
    d.require(
        groups > 0 and src.shape[1] % groups == 0, "groups must divide the channels"
    )
    vectors = {name: layers.parameter(d, name, src, 1) for name in ("weight", "bias")}
    return {"src": src, "groups": groups, **vectors, "eps": layers.epsilon(d, 1e-5)}


@bound(GroupNormExp, scales=lambda node: True)
def bound_group_norm(node: GroupNormExp, known: Known) -> Bounded:
    shape, rules = _grouped(node), known.rules
    x = moved(known[node.src], lambda array: array.reshape(shape))
    found = norms.statistics(x, (2, 3), rules.arithmetic(node.dtype))
    weight, bias = (
        known.by_channel(e, (*shape[1:3], 1)) for e in (node.weight, node.bias)
    )
    result = norms.normalised(x, found, node.eps, (weight, bias), rules)
    return moved(result, lambda array: array.reshape(node.shape))
