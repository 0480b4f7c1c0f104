"""Cases and error bound for ``rms_norm``."""

from collections.abc import Iterator

from shadowref.casekit.bounds import norms
from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import norm_slips
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.expr.layers.rms_norm.reference import RmsNormExp, rms_norm


@slips_of.register
def _slips(node: RmsNormExp) -> Iterator[Convention]:
    return norm_slips(node.src, (-1,), node, node.shape[-1:], centred=False)


@spec(
    rms_norm,
    "src",
    "weight",
    extents=("N",),
    axes=layers.features_axes,
    common=common.ROWS,
)
def draw_rms_norm(d: Drawer) -> Arguments:
    src = layers.rows_to_normalise(d)
    weight = layers.parameter(d, "weight", src, -1)
    return {"src": src, "weight": weight, "eps": layers.epsilon(d, 1e-6)}


@bound(RmsNormExp, core_axes=1, scales=lambda node: True)
def bound_rms_norm(node: RmsNormExp, known: Known) -> Bounded:
    x, rules = known[node.src], known.rules
    found = norms.statistics(x, (-1,), rules.arithmetic(node.dtype), centred=False)
    return norms.normalised(
        x, found, node.eps, (known.optional(node.weight), None), rules
    )
