"""Launches kernel.cu's rule on each row."""

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.logsumexp.reference import LogSumExpExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: LogSumExpExp, out: Output, src: Plan) -> None:
    layers.launch_rows(gpu, Struct(SOURCE, "LogSumExp"), out.sink(node), src, node.size)
