"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.indexing.choose.reference import MatChooseRowElementExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: MatChooseRowElementExp, src: Plan, index: Plan) -> Plan:
    formula = Struct(SOURCE, "Choose", index, index=index, width=node.src.shape[-1])
    return remapped(formula, src, node.size)
