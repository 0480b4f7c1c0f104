"""Launches kernel.cu's rule on each row."""

import math

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, or_constant, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.layer_norm.reference import LayerNormExp

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: LayerNormExp,
    out: Output,
    src: Plan,
    weight: Plan | None,
    bias: Plan | None,
) -> None:
    plans = {"weight": or_constant(weight, 1, node), "bias": or_constant(bias, 0, node)}
    rule = Struct(
        SOURCE, "LayerNorm", *plans.values(), **plans, eps=np.float64(node.eps)
    )
    rows, folds = math.prod(node.shape[:-1]), layers.folds_to_standardise(src)
    layers.launch_rows(gpu, rule, out.sink(node), src, rows, folds=folds)
