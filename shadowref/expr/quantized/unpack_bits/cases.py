"""Cases for ``unpack_bits``, which is exact."""

from collections.abc import Iterator

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core.dtypes import FOUR_BITS, any_dtype
from shadowref.expr.quantized.pack_bits.cases import SWAPPED_HALVES
from shadowref.expr.quantized.unpack_bits.reference import UnpackBitsExp, unpack_bits


@spec(unpack_bits, "src", usual_dtype="int4")
def draw_unpack_bits(d: Drawer) -> Arguments:
    if (src := d.given("src")) is None:
        src = d.codes(d.shape(d.rank(1)), np.dtype(np.uint8))
    dtype = any_dtype(d.pin("dtype", d.choice(FOUR_BITS)), "dtype")
    d.require(src.dtype == np.uint8 and src.ndim > 0, "src must be rows of bytes")
    d.require(dtype in FOUR_BITS, "the codes must have 4 bits")
    return {"src": src, "dtype": dtype}


@bound(UnpackBitsExp)
def bound_unpack_bits(node: UnpackBitsExp, known: Known) -> Bounded:
    src = known[node.src]
    halves = np.stack([src.value % 16, src.value // 16], -1).reshape(node.shape)
    doubt = np.repeat(src.varies, 2, -1)
    return bounded(halves.view(node.dtype)).unspecified_where(doubt)


@slips_of.register
def _slips(node: UnpackBitsExp) -> Iterator[Convention]:
    yield SWAPPED_HALVES, lambda: unpack_bits(node.src << 4 | node.src >> 4, node.dtype)
