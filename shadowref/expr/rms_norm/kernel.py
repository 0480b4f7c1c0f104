"""Launches kernel.cu's rule on each row."""

import math

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.rms_norm.reference import RmsNormExp
from shadowref.expr.scalar.kernel import or_constant

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu, node: RmsNormExp, out: Plan, src: Plan, weight: Plan | None
) -> None:
    factor = or_constant(weight, 1, node)
    rule = Struct(SOURCE, "RmsNorm", factor, weight=factor, eps=np.float64(node.eps))
    layers.launch_rows(gpu, rule, out, src, math.prod(node.shape[:-1]))
