"""Launches kernel.cu's rule on each row."""

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.cross_entropy.reference import CrossEntropyExp
from shadowref.expr.scalar.kernel import constant

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: CrossEntropyExp,
    out: Plan,
    logits: Plan,
    label: Plan,
    ignored: Plan | None,
) -> None:
    skips = ignored or constant(np.False_, node.size)
    rule = Struct(SOURCE, "CrossEntropy", label, skips, label=label, ignored=skips)
    layers.launch_rows(gpu, rule, out, logits, node.size)
