"""Launches dot's product."""

from dataclasses import replace

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.dot import kernel as dot
from shadowref.expr.implicit_gemm.reference import ImplicitGEMMExp

SOURCE = source_beside(__file__)


def _implicit(src: Plan) -> Plan:
    factor = Plan(SOURCE, "Implicit", src, src=src).element_wise(src.dtype, src)
    factor.memory = src.memory  # what is stored already can still go to cuBLAS
    return factor


def write(
    gpu: Gpu, node: ImplicitGEMMExp, out: DeviceArray, sign: int, lhs: Plan, rhs: Plan
) -> None:
    product = dot.product(node, _implicit(lhs), _implicit(rhs))
    replace(product, may_store=False).write(gpu, out, sign)
