"""Launches kernel.cu's rule on each row."""

import math

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, or_constant, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.rms_norm.reference import RmsNormExp

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu, node: RmsNormExp, out: Output, src: Plan, weight: Plan | None
) -> None:
    factor = or_constant(weight, 1, node)
    rule = Struct(SOURCE, "RmsNorm", factor, weight=factor, eps=np.float64(node.eps))
    layers.launch_rows(
        gpu, rule, out.sink(node), src, math.prod(node.shape[:-1]), folds=1
    )
