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
from shadowref.backends.cuda.reduction import Reduction, plan_sink
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.reducers import SUM
from shadowref.expr.layers.norm_grad.reference import RowNormGradExp

SOURCE = source_beside(__file__)
#: The mean in two parts, and the scale.
_STATISTICS = 3
_PARAMETERS = "weight", "bias"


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
        sink = out.optional("src", node.dtype)
        folds = 1 + layers.folds_to_standardise(src, centred=node.centred)
        layers.launch_rows(gpu, rule, sink, src, rows, folds=folds)
    _sum_at_parameters(gpu, node, out, {"src": src, "grad": grad, "statistics": found})


def _sum_at_parameters(
    gpu: Gpu, node: RowNormGradExp, out: Output, plans: dict[str, Plan]
) -> None:
    names = [name for name in _PARAMETERS if name in out.arrays]
    if not names:
        return
    groups, channels, area = node._row_shape()
    size, image = plans["src"].size, groups * channels * area
    terms = Plan(
        SOURCE,
        "ParameterTerms",
        *(*plans.values(), "weight" in names),
        **plans,
        width=Divisor(channels * area),
        image=Divisor(image),
        sums=Divisor(len(names)),
    ).giving(node.dtype, len(names) * size)
    first, second = (in_memory(out.arrays[name]) for name in (names[0], names[-1]))
    fields = {"first": first, "second": second, "length": first.size}
    both = Plan(SOURCE, "EndToEnd", first, second, **fields)
    sink = plan_sink(both.giving(node.dtype, len(names) * first.size))
    shape = size // image, len(names) * groups * channels, area
    Reduction(gpu, folding(SUM, node.dtype), sink).axes(terms, shape, (0, 2))
