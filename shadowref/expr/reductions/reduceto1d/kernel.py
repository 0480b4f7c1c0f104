"""Launches the passes that kernel.cu describes."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.expr.reductions.reduceto1d.reference import ReduceTo1DExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: ReduceTo1DExp, out: Output, src: Plan) -> None:
    terms = Plan(SOURCE, "ReduceTo1D", src, src=src).element_wise(src.dtype, src)
    reduction = Reduction(
        gpu, folding(node.reducer, node.dtype), value_sink(out.array, node.scale)
    )
    reduction.axes(terms, node.src.shape, node.axes)
