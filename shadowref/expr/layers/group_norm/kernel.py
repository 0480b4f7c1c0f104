"""Launches kernel.cu's rule on each row."""

import math

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, or_constant, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.layers.group_norm.reference import GroupNormExp

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: GroupNormExp,
    out: Output,
    src: Plan,
    weight: Plan | None,
    bias: Plan | None,
) -> None:
    plans = {"weight": or_constant(weight, 1, node), "bias": or_constant(bias, 0, node)}
    rule = Struct(
        SOURCE,
        "GroupNorm",
        *plans.values(),
        **plans,
        eps=np.float64(node.eps),
        groups=Divisor(node.groups),
        area=Divisor(math.prod(node.shape[2:])),
        channels=node.shape[1] // node.groups,
    )
    rows, folds = node.shape[0] * node.groups, layers.folds_to_standardise(src)
    layers.launch_rows(gpu, rule, out.sink(node), src, rows, folds=folds)
