"""Launches kernel.cu once for each gradient, with a block for each tile of it."""

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layers.attention.kernel import attention_struct
from shadowref.expr.layers.attention_grad.reference import Backward

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: Backward,
    out: Output,
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
    grad: Plan,
    statistics: Plan,
    mean: Plan,
) -> None:
    nowhere = out.optional("none", statistics.dtype)
    plans = {"grad": grad, "statistics": statistics, "mean": mean}
    for name, array in out.arrays.items():
        outs = out.rounding(in_memory(array)), nowhere, nowhere
        forward = attention_struct(node, array.shape, outs, q, k, v, mask)
        kernel = Struct(
            SOURCE,
            "Backward",
            *(forward, *plans.values(), "qkv".index(name)),
            f=forward,
            **plans,
            tokens=array.shape[-2],
            columns=array.shape[-1],
        )
        gpu.launch(kernel, forward.fields["tasks"] * BLOCK)
