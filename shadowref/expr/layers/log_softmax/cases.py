"""Cases and error bound for ``log_softmax``."""

from collections.abc import Iterator
from functools import partial

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exponentials import log_probabilities, log_sum
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core import ops
from shadowref.expr.layers.log_softmax.reference import LogSoftmaxExp, log_softmax
from shadowref.expr.maps.stop_gradient.cases import with_slope


@spec(log_softmax, "src", extents=("N",), axes=layers.classes_axis, common=common.ROWS)
def draw_log_softmax(d: Drawer) -> Arguments:
    return layers.scores_and_axis(d)


@bound(LogSoftmaxExp, core_axes=1, scales=lambda node: True)
def bound_log_softmax(node: LogSoftmaxExp, known: Known) -> Bounded:
    src, rules = known[node.src], known.rules
    return rounded(
        log_probabilities(src, log_sum(src, rules), rules), node.dtype, rules
    )


@gradient_slips.register
def _gradient_slips(node: LogSoftmaxExp) -> Iterator[Convention]:
    yield (
        "its gradient lacks the divisor's term, p * sum(grad)",
        partial(with_slope, node, node.src, 1),
    )
    yield (
        "its gradient is (1 - p) * grad, and lacks the other classes' terms",
        partial(with_slope, node, node.src, 1 - ops.exp(node)),
    )
