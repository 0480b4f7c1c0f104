"""Launches a scan with kernel.cu's reducer."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.core.dtypes import accumulator
from shadowref.expr.reductions.cumprod.reference import CumprodExp
from shadowref.expr.reductions.cumsum.kernel import scan

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: CumprodExp, out: Output, src: Plan) -> None:
    reducer = Struct(SOURCE, "RunningProduct", accumulator(node.dtype))
    scan(gpu, reducer, src, in_memory(out.array), *node._around()[1:])
