"""A row's log-sum-exp, less its right class's score. No probability is ever stored."""
from math import nan

from shadowref.backends.cpu.plans.log_sums import LogSumExp
from shadowref.backends.cpu.plans.lookup import gather
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops


def launch(node, out, logits, label, ignored):
    rows, classes = node.size, node.logits.shape[-1]
    if not classes:  # so no label is valid, and this never runs
        return out.produce(LogSumExp(constant(0, node.dtype, rows), 1))
    job = LogSumExp(logits, classes, at_infinity=nan)
    right = gather(logits, (rows, classes), label, (rows, 1), 1)
    # In float64, since the two may be large and close.
    loss = apply(ops.minus, job.latest, cast(right, job.latest.dtype))
    if ignored is not None:
        loss = apply(ops.where, ignored, constant(0, loss.dtype, rows), loss)
    job.result = cast(loss, node.dtype)
    out.produce(job)
