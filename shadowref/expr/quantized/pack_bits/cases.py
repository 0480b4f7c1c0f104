"""Cases for ``pack_bits``, which is exact."""

from collections.abc import Iterator

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer, dtype_of
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core.dtypes import FOUR_BITS, any_dtype
from shadowref.expr.quantized.pack_bits.reference import PackBitsExp, pack_bits

SWAPPED_HALVES = "it swaps the halves of each byte: the first code is in the low one"


@spec(pack_bits, "codes", usual_dtype="int4")
def draw_pack_bits(d: Drawer) -> Arguments:
    if (codes := d.given("codes")) is None:
        dtype = any_dtype(d.pin("dtype", d.choice(FOUR_BITS)), "dtype")
        *rows, count = d.shape(d.rank(1))
        codes = d.array((*rows, max(count - count % 2, min(count, 1) * 2)), dtype)
    d.require(dtype_of(codes) in FOUR_BITS, "the codes must have 4 bits")
    d.require(codes.ndim > 0 and codes.shape[-1] % 2 == 0, "a row must be even")
    return {"codes": codes}


@bound(PackBitsExp)
def bound_pack_bits(node: PackBitsExp, known: Known) -> Bounded:
    codes = known[node.codes]
    halves = (
        np.ascontiguousarray(codes.value).view(np.uint8).reshape(*node.shape, 2) % 16
    )
    doubt = codes.varies.reshape(halves.shape).any(-1)
    return bounded(halves @ np.array([1, 16], np.uint8)).unspecified_where(doubt)


@slips_of.register
def _slips(node: PackBitsExp) -> Iterator[Convention]:
    yield SWAPPED_HALVES, lambda: node << 4 | node >> 4
