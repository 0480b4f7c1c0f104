"""Launches kernel.cu's rule on each row."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.log_softmax.reference import LogSoftmaxExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: LogSoftmaxExp, out: Output, src: Plan) -> None:
    rows = math.prod(node.shape[:-1])
    layers.launch_rows(gpu, Struct(SOURCE, "LogSoftmax"), out.sink(node), src, rows)
