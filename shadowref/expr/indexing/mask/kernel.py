"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import ops
from shadowref.expr.indexing.mask.reference import MaskExp
from shadowref.expr.maps.map.kernel import apply
from shadowref.expr.maps.typecast.kernel import cast

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: MaskExp, index: Plan, src: Plan) -> Plan:
    width, dtype = node.size // index.size, node._working
    formula = Struct(SOURCE, "RowOf", width=Divisor(width))
    factors = remapped(formula, cast(index, dtype), node.size, repeated=width)
    return cast(apply(ops.mul, dtype, cast(src, dtype), factors), node.dtype)
