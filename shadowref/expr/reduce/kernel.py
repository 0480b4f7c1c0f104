"""Launches the passes that kernel.cu describes."""

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.expr.reduce.reference import ReduceExp

SOURCE = source_beside(__file__)


def write(gpu: Gpu, node: ReduceExp, out: DeviceArray, sign: int, src: Plan) -> None:
    terms = Plan(SOURCE, "Reduce", src, src=src).element_wise(src.dtype, src)
    reduction = Reduction(gpu, folding(node.reducer, node.dtype), value_sink(out))
    reduction.axes(terms, node.src.shape, node.axes)
