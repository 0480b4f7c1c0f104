"""Cases and error bound for ``transpose_indices``."""

import math

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer
from shadowref.casekit.drawing.indices import fewest_choices, index_shape, indices
from shadowref.casekit.specs import Arguments, spec
from shadowref.core.dtypes import greatest_count
from shadowref.expr.layout.transpose.cases import inverse_permutation
from shadowref.expr.layout.transpose_indices.reference import (
    TransposeIndicesExp,
    transpose_indices,
)


@spec(transpose_indices, conventions=(inverse_permutation,))
def draw_transpose_indices(d: Drawer) -> Arguments:
    rank = len(d.pinned("src_shape") or d.pinned("axes") or ()) or d.integer(1, 5)
    least = (1,) * (rank - 1) + (fewest_choices(d, "src_indices"),)
    shape = tuple(d.pin("src_shape", d.shape(rank, least)))
    size, axes = math.prod(shape), [d.spelled(a, rank) for a in d.shuffled(range(rank))]
    roomy = [t for t in (np.dtype(np.int64), *NUMBERS) if greatest_count(t) >= size - 1]
    flat_shape, dtype = index_shape(d, "src_indices", 1), d.dtype(roomy)
    if greatest_count(dtype) < size - 1:  # bfloat16 counts less far than float16
        d.require(not d.is_pinned("dtype"), f"{dtype} cannot count to {size}")
        dtype = np.dtype(np.float16)
    flat = indices(d, "src_indices", flat_shape, size, dtype)
    return {"src_indices": flat, "src_shape": shape, "axes": tuple(d.pin("axes", axes))}


@bound(TransposeIndicesExp)
def bound_transpose_indices(node: TransposeIndicesExp, known: Known) -> Bounded:
    flat = positions(known[node.src_indices], math.prod(node.src_shape))
    if not node.axes or not flat.size:
        return bounded(flat.astype(node.dtype))
    before = np.unravel_index(flat, node.src_shape)
    shape = [node.src_shape[axis] for axis in node.axes]
    after = np.ravel_multi_index([before[axis] for axis in node.axes], shape)
    return bounded(np.asarray(after).astype(node.dtype))
