"""Cases and error bound for ``layer_norm``."""

from collections.abc import Iterator

from shadowref.casekit.bounds import norms
from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import norm_slips
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.expr.layers.layer_norm.reference import LayerNormExp, layer_norm


@slips_of.register
def _slips(node: LayerNormExp) -> Iterator[Convention]:
    return norm_slips(node.src, (-1,), node, node.shape[-1:])


@spec(
    layer_norm,
    "src",
    "weight",
    "bias",
    extents=("N",),
    axes=layers.features_axes,
    common=common.ROWS,
)
def draw_layer_norm(d: Drawer) -> Arguments:
    src = layers.rows_to_normalise(d)
    vectors = {name: layers.parameter(d, name, src, -1) for name in ("weight", "bias")}
    return {"src": src, **vectors, "eps": layers.epsilon(d, 1e-5)}


@bound(LayerNormExp, core_axes=1, scales=lambda node: True)
def bound_layer_norm(node: LayerNormExp, known: Known) -> Bounded:
    x, rules = known[node.src], known.rules
    found = norms.statistics(x, (-1,), rules.arithmetic(node.dtype))
    affine = known.optional(node.weight), known.optional(node.bias)
    return norms.normalised(x, found, node.eps, affine, rules)
