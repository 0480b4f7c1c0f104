"""Cases and error bound for ``cross_entropy``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded, moved, selected
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exponentials import log_probabilities, log_sum
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.drawing.indices import fewest_choices, indices
from shadowref.casekit.drawing.shapes import rows_of
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Arguments, Convention, last_axis_named, spec
from shadowref.expr.layers.cross_entropy.reference import CrossEntropyExp, cross_entropy
from shadowref.expr.layers.logsumexp.reference import logsumexp


@spec(
    cross_entropy,
    "logits",
    extents=("N",),
    axes=last_axis_named("logits", "N"),
    common=common.ROWS,
)
def draw_cross_entropy(d: Drawer) -> Arguments:
    label, logits = d.given("label"), d.given("logits")
    if logits is None:
        shape = rows_of(
            d, d.rank(1) if d.options.shorthand else d.pin("ndim", 2), "N", 1
        )
        if label is not None:
            shape = (*label.shape, max(shape[-1], fewest_choices(d, "label")))
        d.fixing(logits=d.array(shape, d.dtype(FLOATS)))
    logits = d.operand("logits", (1,), FLOATS)
    *rows, classes = logits.shape
    ignored = None
    if not layers.is_left_out(d, "ignore_index"):
        ignored = d.pin("ignore_index", d.choice((-100, -100, -1, 0, classes - 1)))
    if label is None:
        is_plain = ignored is not None or not d.options.shorthand
        dtype = np.dtype(np.int64) if is_plain else None
        label = indices(d, "label", tuple(rows), classes, dtype)
        if ignored is not None:
            is_ignored = d.generator().random(rows) < d.choice((0.2, 0.2, 0, 0.6))
            label = d.laid_out(np.where(is_ignored, ignored, label))
    given = np.asarray(label)
    is_valid = ((given >= 0) & (given < classes)) | (given == ignored)
    d.require(
        given.shape == tuple(rows) and is_valid.all(), "label does not fit logits"
    )
    return {"logits": logits, "label": label, "ignore_index": ignored}


@bound(CrossEntropyExp, scales=lambda node: True)
def bound_cross_entropy(node: CrossEntropyExp, known: Known) -> Bounded:
    logits, rules = known[node.logits], known.rules
    label = positions(known[node.label], node.logits.shape[-1])[..., None]
    right = moved(logits, lambda array: np.take_along_axis(array, label, -1))
    found = log_probabilities(right, log_sum(logits, rules), rules)[..., 0]
    loss = bounded(-found.value, found.error, either_zero=True)
    if node.ignored is not None:
        loss = selected(known[node.ignored].value, bounded(0.0, either_zero=True), loss)
    return rounded(loss, node.dtype, rules)


@gradient_slips.register
def _gradient_slips(node: CrossEntropyExp) -> Iterator[Convention]:
    yield (
        "its gradient lacks the -1 at the right class",
        partial(logsumexp, node.logits),
    )
