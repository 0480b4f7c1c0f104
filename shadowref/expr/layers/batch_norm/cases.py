"""Cases and error bound for ``batch_norm``."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import norms
from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import norm_slips
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer, dtype_of
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core.dtypes import accumulator, normal_range
from shadowref.expr.layers.batch_norm.reference import BatchNormExp, batch_norm

#: float16 holds it.
_MOST_VARIANCE = 60000


def _others(node: BatchNormExp) -> tuple[int, ...]:
    return (0, *range(2, node.ndim))


def _by_channel(node: BatchNormExp) -> tuple[int, ...]:
    return (node.shape[1], *[1] * (node.ndim - 2))


@slips_of.register
def _own_statistics(node: BatchNormExp) -> Iterator[Convention]:
    if node.given_var is None:
        yield from norm_slips(node.src, _others(node), node, _by_channel(node))


def _slips(case: Case) -> Iterator[Convention]:
    node, given = case.expression, case.arguments
    if node.given_var is None:
        return
    root = np.sqrt(np.asarray(given["var"], np.float64))
    yield (
        "it adds eps outside the root",
        partial(rebuilt, case, var=(root + node.eps) ** 2, eps=0),
    )
    yield "it leaves out eps", partial(rebuilt, case, eps=0)
    yield (
        "it uses the batch's own statistics",
        partial(rebuilt, case, mean=None, var=None),
    )


@spec(
    batch_norm,
    "src",
    "weight",
    "bias",
    "mean",
    "var",
    conventions=(_slips,),
    common=common.table("ndim channels side", (4, 16, 16), (4, 64, 7)),
)
def draw_batch_norm(d: Drawer) -> Arguments:
    src = layers.images(d)
    drawn = {k: layers.parameter(d, k, src, 1) for k in ("weight", "bias", "mean")}
    var = d.given("var")
    if var is None and drawn["mean"] is not None and not d.is_pinned("var"):
        spread = np.exp(d.generator().normal(0, d.choice((0.5, 0.5, 6)), src.shape[1]))
        var = d.finished(np.minimum(spread, _MOST_VARIANCE).astype(dtype_of(src)))
    d.require((var is None) == (drawn["mean"] is None), "mean and var come together")
    return {"src": src, **drawn, "var": var, "eps": layers.epsilon(d, 1e-5)}


@bound(BatchNormExp, scales=lambda node: True)
def bound_batch_norm(node: BatchNormExp, known: Known) -> Bounded:
    x, arithmetic = known[node.src], known.rules.arithmetic(node.dtype)
    vectors = node.weight, node.bias, node.given_mean, node.given_var
    weight, bias, mean, var = (known.by_channel(e, _by_channel(node)) for e in vectors)
    if mean is None or var is None:
        found = norms.statistics(x, _others(node), arithmetic)
    else:
        found = norms.given_statistics(mean, var, arithmetic)
    result = norms.normalised(x, found, node.eps, (weight, bias), known.rules)
    if mean is None or not known.rules.any_form:
        return result
    # A backward kernel may sum grad * (x - mean) before it scales, and so overflow.
    most = math.sqrt(normal_range(accumulator(node.dtype))[1])
    return result.unspecified_where((abs(x.value) > most) | (abs(mean.value) > most))
