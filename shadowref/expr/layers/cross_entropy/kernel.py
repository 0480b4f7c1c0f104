"""Launches kernel.cu's rule on each row."""

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.cross_entropy.reference import CrossEntropyExp

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: CrossEntropyExp,
    out: Output,
    logits: Plan,
    label: Plan,
    ignored: Plan | None,
) -> None:
    skips = ignored or constant(np.False_, node.size)
    rule = Struct(SOURCE, "CrossEntropy", label, skips, label=label, ignored=skips)
    layers.launch_rows(gpu, rule, out.sink(node), logits, node.size)
