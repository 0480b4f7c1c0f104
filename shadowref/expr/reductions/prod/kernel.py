"""Launches a reduction with kernel.cu's reducer."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.backends.cuda.structs import Struct
from shadowref.core.dtypes import accumulator
from shadowref.expr.reductions.prod.reference import ProdExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: ProdExp, out: Output, src: Plan) -> None:
    reducer = Struct(SOURCE, "Prod", accumulator(node.dtype))
    Reduction(gpu, reducer, value_sink(out.array)).axes(src, node.src.shape, node.axes)
