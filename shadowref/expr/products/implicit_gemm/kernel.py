"""Launches dot's product."""

from dataclasses import replace

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.products.dot import kernel as dot
from shadowref.expr.products.implicit_gemm.reference import ImplicitGEMMExp

SOURCE = source_beside(__file__)


def _implicit(src: Plan) -> Plan:
    factor = Plan(SOURCE, "Implicit", src, src=src).element_wise(src.dtype, src)
    factor.memory = src.memory  # what is stored already can still go to cuBLAS
    return factor


def launch(gpu: Gpu, node: ImplicitGEMMExp, out: Output, lhs: Plan, rhs: Plan) -> None:
    product = dot.product(node, _implicit(lhs), _implicit(rhs))
    with out.before_maps(node) as array:
        replace(product, may_store=False).write(gpu, array, out.sign)
