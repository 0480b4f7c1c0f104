"""Launches the passes of a reduction, over values or over numbered values."""

import numpy as np

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, folding, in_memory, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.backends.cuda.structs import Divisor, Struct, c_type
from shadowref.core.dtypes import accumulator
from shadowref.expr.reductions.reduce_with_axis.reference import ReduceWithAxisExp

SOURCE = source_beside(__file__)


def launch(gpu: Gpu, node: ReduceWithAxisExp, out: Output, src: Plan) -> None:
    reducer = folding(node.reducer, src.dtype)
    if node.return_index:
        src, reduction = _positions(gpu, node, out.array, src, reducer)
    else:
        reduction = Reduction(gpu, reducer, value_sink(out.array))
    reduction.axis(src, node.size // node.trailing, node.axis_size, node.trailing)


def _positions(
    gpu: Gpu, node: ReduceWithAxisExp, out: DeviceArray, src: Plan, extreme: Struct
) -> tuple[Plan, Reduction]:
    value, target = accumulator(src.dtype), in_memory(out)
    pair = np.dtype(
        [("value", value), ("number", np.int64)],
        align=True,
        metadata={"c_type": f"Numbered<{c_type(value)}>"},
    )

    def sink(partial: DeviceArray | None) -> Struct:
        return Struct(
            SOURCE,
            "PositionSink",
            pair,
            target,
            partial=partial,
            out=target,
            length=Divisor(node.axis_size),
            trailing=Divisor(node.trailing),
        )

    numbered = Plan(SOURCE, "WithNumbers", src, src=src).giving(pair, src.size)
    return numbered, Reduction(gpu, Struct(SOURCE, "FirstExtreme", pair, extreme), sink)
