"""Launches the passes that kernel.cu describes."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.expr.reductions.reduce.reference import ReduceExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: ReduceExp, out: Output, src: Plan) -> None:
    terms = Plan(SOURCE, "Reduce", src, src=src).element_wise(src.dtype, src)
    reduction = Reduction(gpu, folding(node.reducer, node.dtype), value_sink(out.array))
    reduction.axes(terms, node.src.shape, node.axes)
