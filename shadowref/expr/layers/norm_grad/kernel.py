"""Launches kernel.cu's rule on each row, and then the sums down the columns."""

import numpy as np

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import (
    Plan,
    constant,
    folding,
    in_memory,
    or_constant,
    source_beside,
)
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.reducers import SUM
from shadowref.expr.layers.norm_grad.reference import RowNormGradExp

SOURCE = source_beside(__file__)
#: The mean in two parts, and the scale.
_STATISTICS = 3


def launch(
    gpu: Gpu,
    node: RowNormGradExp,
    out: Output,
    src: Plan,
    weight: Plan | None,
    grad: Plan,
) -> None:
    if not src.size:  # a sum over no rows
        for array in out.arrays.values():
            gpu.save(constant(node.dtype.type(0), array.size), array)
        return
    groups, channels, area = node._row_shape()
    rows = src.size // (channels * area)
    found = in_memory(gpu.empty((rows, _STATISTICS), node.dtype, "the statistics"))
    plans = {"weight": or_constant(weight, 1, node), "grad": grad, "statistics": found}
    rule = Struct(
        SOURCE,
        "NormGradient",
        *(*plans.values(), node.centred),
        **plans,
        eps=np.float64(node.eps),
        groups=Divisor(groups),
        area=Divisor(area),
        channels=channels,
    )
    if out.arrays.keys() != {"bias"}:
        layers.launch_rows(gpu, rule, out.optional("src", node.dtype), src, rows)
    plans = {"src": src, "grad": grad, "statistics": found}
    terms = Plan(
        SOURCE, "WeightTerms", *plans.values(), **plans, width=Divisor(channels * area)
    )
    sums = {"weight": terms.giving(node.dtype, src.size), "bias": grad}
    for name in filter(out.arrays.__contains__, sums):
        total = Reduction(gpu, folding(SUM, node.dtype), value_sink(out.arrays[name]))
        total.axes(sums[name], (rows // groups, groups * channels, area), (0, 2))
